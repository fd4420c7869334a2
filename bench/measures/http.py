"""One client, one call at a time. A command folds the order and its inline views; `from=live` folds it to read it."""

import json
import time
from collections import defaultdict
from collections.abc import Iterator
from decimal import Decimal
from statistics import median
from typing import Any
from urllib.parse import quote, urlencode

from ..checks import check_against_store
from ..figures import Figure, expect, timed
from ..history import generated
from ..installation import EVERY_SERVICE, Client, Installation
from ..model import Models
from ..options import Options

STORED_ORDERS, ROUNDS, SIZES = 10_000, 30, (3, 1000)
SOURCES = ("live", "postgres", "search", "cache")
ITEM = {"productId": "timed", "name": "Timed zither", "quantity": 1, "unitPrice": "2.50"}


class Stopwatch:
    """Keeps the milliseconds of each call under a name."""

    def __init__(self, client: Client) -> None:
        self.client = client
        self.times: dict[str, list[float]] = defaultdict(list)

    def call(self, name: str, method: str, path: str, body: object = None) -> Any:
        started = time.monotonic()
        content = self.client.send(method, path, body)
        self.times[name].append(1000 * (time.monotonic() - started))
        return json.loads(content)


def draft(site: Installation, order: str, lines: int) -> int:
    """Returns its version."""
    events = [{"type": "OrderCreated", "data": {}}, *[{"type": "OrderItemAdded", "data": ITEM}] * lines]
    return int(site.value("select foldline.append(%s, 0, %s::jsonb)", f"order-{order}", json.dumps(events)))


def order_calls(watch: Stopwatch, order: str, lines: int, version: int, last_step: str) -> None:
    def command(name: str, method: str, path: str, body: object = None) -> str:
        nonlocal version
        version += 1
        answer = watch.call(f"{name}, {lines} lines", method, f"/orders/{order}/{path}", body)
        expect(name, answer["version"], version)
        return str(answer["writeToken"])

    def read(name: str, **query: str) -> None:
        answer = watch.call(f"{name}, {lines} lines", "GET", f"/orders/{order}?{urlencode(query)}")
        expect(name, (answer["version"], Decimal(answer["total"])), (version, lines * Decimal("2.50")))

    for source in SOURCES:
        command("add an item", "POST", "items", ITEM)
        token = command("remove an item", "DELETE", "items/timed")
        read(f"get from {source}, just after a write", **{"from": source, "after": token})
        read(f"get from {source}", **{"from": source})
    command("confirm", "POST", "confirm")
    command(last_step, "POST", last_step)


def queries(watch: Stopwatch, models: Models) -> None:
    def search(name: str, matches: int, **query: Any) -> Any:
        page = watch.call(f"search, {name}", "GET", f"/orders?{urlencode(query)}")
        expect(name, len(page["orders"]), min(matches, query.get("limit", 20)))
        return page

    orders = models["search"].values()
    (customer, _), (product,) = next(iter(models["customer_stats"])), next(iter(models["inventory"]))
    for limit in (20, 500):
        search(f"a page of {limit}", len(orders), limit=limit)
    search("the next page", len(orders) - 1, limit=1, cursor=search("a page of 1", 1, limit=1)["nextCursor"])
    search("by customer", sum(row[0] == customer for row in orders), customerId=customer)
    dearest = sum(row[1] == "shipped" and row[3] >= 10 for row in orders)
    search("by status and total, sorted", dearest, status="shipped", minTotal=10, sort="-total")
    search("by product", sum(any(line[0] == product for line in row[-1]) for row in orders), productId=product)
    search("by text", 1, q=next(line[1] for row in orders for line in row[-1]), limit=1)

    stats = watch.call("customer stats", "GET", f"/customers/{quote(customer)}/stats")["currencies"][0]
    expect("spent", Decimal(stats["totalSpent"]), models["customer_stats"][customer, stats["currency"]][2])
    days = watch.call("daily sales, every day", "GET", "/reports/daily-sales")["days"]
    expect("days", len(days), len(models["daily_sales_report"]))
    inventory = watch.call("inventory", "GET", f"/inventory/{quote(product)}")
    expect("available", inventory["available"], models["inventory"][product,][3])


def console_calls(watch: Stopwatch, stream: str) -> None:
    expect("a schema's type", json.loads(watch.call("schema", "GET", "/schemas/ids/1")["schema"])["type"], "record")
    expect("projections", len(watch.call("console status", "GET", "/api/status")["projections"]), 4)
    expect("parked streams", watch.call("console parked", "GET", "/api/parked")["total"], 0)
    events = watch.call("console trace", "GET", f"/api/trace?{urlencode({'stream': stream})}")["events"]
    expect("a trace's first version", events[0]["version"], 1)


def measure(options: Options) -> Iterator[Figure]:
    """The median time of each HTTP call, on small and large orders, against a call that does nothing."""
    history, rounds = generated(options, options.scaled(STORED_ORDERS, least=100)), options.scaled(ROUNDS, least=2)
    with Installation(options, EVERY_SERVICE) as site:
        site.start()
        site.foldline("import", history.path)
        check_against_store(site)
        api, console = site.named("order-api", "console")
        watch = Stopwatch(Client(api.address("api"), site.token))
        operator = Stopwatch(Client(console.address("console"), site.token))
        for _ in range(rounds):
            queries(watch, history.models)
            console_calls(operator, next(iter(history.streams)))
        drafts = [(f"timed{lines}-{turn}", lines) for lines in SIZES for turn in range(rounds)]
        versions = [draft(site, order, lines) for order, lines in drafts]
        site.foldline("wait")
        for turn, ((order, lines), version) in enumerate(zip(drafts, versions, strict=True)):
            expect("create", watch.call("create", "POST", "/orders", {"customerId": "timed"})["version"], 1)
            order_calls(watch, order, lines, version, ("ship", "cancel")[turn % 2])
        nothing = 1000 * median(timed(watch.client.send, "GET", "/healthz") for _ in range(rounds))
        check_against_store(site)
    for name, times in (watch.times | operator.times).items():
        yield Figure(name, median(times), "ms", "GET /healthz", nothing)
