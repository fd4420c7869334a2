"""The order read models, folded plainly and independently of the product."""

import gzip
import json
from collections import defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from datetime import UTC, datetime
from decimal import Decimal, getcontext
from pathlib import Path
from typing import Any

getcontext().prec = 60

Event = dict[str, Any]
Table = dict[tuple[Any, ...], tuple[Any, ...]]
Models = dict[str, Table]

STATUSES = ["draft", "confirmed", "shipped", "cancelled"]
REACHES = {"OrderConfirmed": "confirmed", "OrderShipped": "shipped", "OrderCancelled": "cancelled"}
ORDER_EVENTS = {"OrderCreated", "OrderItemAdded", "OrderItemRemoved", *REACHES}


def read_events(path: Path) -> Iterator[Event]:
    """Reads a clean file, as `foldline export` writes it: every event has its version and time."""
    with (gzip.open if path.suffix == ".gz" else open)(path, "rt", encoding="utf-8") as lines:
        for line in lines:
            yield json.loads(line, parse_float=Decimal)


def moment(text: str) -> datetime:
    return datetime.fromisoformat(text).astimezone(UTC)


@dataclass
class Order:
    version: int = 0
    status: str = "draft"
    customer: str | None = None
    currency: str = "XXX"
    created_at: datetime | None = None
    updated_at: datetime | None = None
    confirmed_at: datetime | None = None
    shipped_at: datetime | None = None
    items: list[tuple[str | None, str | None, int, Decimal]] = field(default_factory=list)

    @property
    def total(self) -> Decimal:
        return sum((quantity * price for _, _, quantity, price in self.items), Decimal(0))

    def apply(self, event: Event) -> None:
        self.version = event["version"]
        kind, data = event["type"], event["data"]
        if kind not in ORDER_EVENTS:
            return
        at = moment(event["occurredAt"])
        self.updated_at = max(self.updated_at or at, at)
        self.status = max(self.status, REACHES.get(kind, "draft"), key=STATUSES.index)
        if kind == "OrderCreated" and not self.created_at:
            self.created_at, self.customer = at, data.get("customerId")
            self.currency = "XXX" if data.get("currency") is None else data["currency"]
        elif kind == "OrderItemAdded":
            self.items.append((data.get("productId"), data.get("name"), data["quantity"], Decimal(data["unitPrice"])))
        elif kind == "OrderItemRemoved":
            matches = [index for index, item in enumerate(self.items) if item[0] == data["productId"]]
            if matches:
                del self.items[matches[-1]]
        elif kind == "OrderConfirmed" and not self.confirmed_at:
            self.confirmed_at = moment(data["confirmedAt"]) if data.get("confirmedAt") else at
        elif kind == "OrderShipped" and not self.shipped_at:
            self.shipped_at = at


def read_models(events: Iterable[Event]) -> Models:
    """Every read model as {key: values}, in the order of its columns."""
    orders: dict[str, Order] = defaultdict(Order)
    sums: dict[str, dict[tuple[Any, ...], list[Any]]] = {
        name: defaultdict(lambda: [0, 0, 0]) for name in ("customer_stats", "daily_sales_report", "inventory")
    }

    def add(table: str, key: tuple[Any, ...], *amounts: Any) -> None:
        sums[table][key] = [old + new for old, new in zip(sums[table][key], amounts, strict=True)]

    versions: dict[str, int] = defaultdict(int)
    for event in events:
        if event["version"] <= versions[event["stream"]]:
            continue
        versions[event["stream"]] = event["version"]
        category, _, identity = event["stream"].partition("-")
        if category == "order":
            orders[identity].apply(event)
        elif category == "product" and event["type"] == "StockAdjusted":
            add("inventory", (identity,), event["data"]["quantity"], 0, 0)

    models: Models = {"orders_view": {}, "search": {}}
    for identity, order in orders.items():
        if not order.created_at:
            continue
        row = (
            order.customer,
            order.status,
            len(order.items),
            order.total,
            order.currency,
            order.created_at,
            order.updated_at,
            order.version,
        )
        models["orders_view"][identity,] = row
        models["search"][identity,] = (*row, order.items)
        if order.status == "cancelled" and order.customer is not None:
            add("customer_stats", (order.customer, order.currency), 0, 1, 0)
        sold_at = order.confirmed_at or order.shipped_at
        if order.status == "cancelled" or not sold_at:
            continue
        if order.customer is not None:
            add("customer_stats", (order.customer, order.currency), 1, 0, order.total)
        add(
            "daily_sales_report", (sold_at.date(), order.currency), 1, sum(item[2] for item in order.items), order.total
        )
        for product, _, quantity, _ in order.items:
            if product is not None:
                add("inventory", (product,), 0, *((0, quantity) if order.status == "shipped" else (quantity, 0)))
    for name, table in sums.items():
        models[name] = {key: tuple(values) for key, values in table.items() if any(values)}
    models["inventory"] = {key: (*row, row[0] - row[1] - row[2]) for key, row in models["inventory"].items()}
    models["cache"] = models["orders_view"]
    return models
