"""Compares the read models in the servers with the expected ones."""

from collections.abc import Callable, Sequence
from decimal import Decimal
from typing import Any

from .figures import expect
from .installation import Installation
from .model import Models, Table, moment

# For each table, the columns of its key and of its values.
TABLES = {
    "orders_view": ("id", "customer_id, status, item_count, total, currency, created_at, updated_at, version"),
    "customer_stats": ("customer_id, currency", "order_count, cancelled_count, total_spent"),
    "daily_sales_report": ("day, currency", "order_count, units, revenue"),
    "inventory": ("product_id", "stocked, reserved, shipped, available"),
}
SUMS = ("customer_stats", "daily_sales_report", "inventory")
BOTH_MODELS = (*TABLES, "search")
# Enough of the newest orders that every partition has some.
LAST_ORDERS = 100


def summary(order: dict[str, Any]) -> tuple[Any, ...]:
    times = moment(order["createdAt"]), moment(order["updatedAt"])
    amounts = int(order["itemCount"]), Decimal(order["total"]), order["currency"]
    return (order.get("customerId"), order["status"], *amounts, *times, int(order["version"]))


def read_search(site: Installation) -> Table:
    site.search.send("POST", f"{site.alias}/_refresh")
    table: Table = {}
    page = site.search.call("POST", f"{site.alias}/_search?scroll=1m", {"size": 2000, "sort": ["_doc"]})
    while hits := page["hits"]["hits"]:
        for order in (hit["_source"] for hit in hits):
            items = [
                (i.get("productId"), i.get("name"), i["quantity"], Decimal(i["unitPrice"])) for i in order["items"]
            ]
            table[order["id"],] = (*summary(order), items)
        page = site.search.call("POST", "/_search/scroll", {"scroll": "1m", "scroll_id": page["_scroll_id"]})
    return table


def read_cache(site: Installation) -> Table:
    pipe = site.redis.pipeline(transaction=False)
    for key in site.redis.keys(f"{site.name}:order:*"):
        pipe.hgetall(key)
    return {(order["id"],): summary(order) for order in pipe.execute()}


def read(site: Installation, name: str) -> Table:
    if name not in TABLES:
        return {"search": read_search, "cache": read_cache}[name](site)
    key, values = TABLES[name]
    width = len(key.split(","))
    return {row[:width]: row[width:] for row in site.db.execute(f"select {key}, {values} from {name}")}


def check(site: Installation, models: Models, names: Sequence[str] = BOTH_MODELS) -> None:
    """Every value of every row."""
    for name in names:
        found, expected = read(site, name), models[name]
        if found != expected:
            for key in found.keys() | expected.keys():
                expect(f"{name} {key}", found.get(key), expected.get(key))


def events_in_view(site: Installation) -> int:
    return int(site.value("select coalesce(sum(version), 0) from orders_view"))


def events_in_search(site: Installation) -> int:
    site.search.send("POST", f"{site.alias}/_refresh")
    query = {"size": 0, "aggs": {"events": {"sum": {"field": "version"}}}}
    return int(site.search.call("POST", f"{site.alias}/_search", query)["aggregations"]["events"]["value"])


def check_against_store(site: Installation, with_search: bool = True) -> None:
    """For loads that have no file: each read model has taken as many events as the store holds."""
    site.foldline("wait")
    query = "select count(*) from foldline.events where stream like 'order-%' and stream <> 'order-unseen'"
    stored = site.value(query)
    expect("events in orders_view", events_in_view(site), stored)
    if with_search:
        expect("events in search", events_in_search(site), stored)


def caught_up(site: Installation, models: Models, names: Sequence[str] = BOTH_MODELS) -> Callable[[], bool]:
    """A test that is cheap to repeat: the newest orders come first, and a step that has passed is not taken again."""
    versions = {order: row[-1] for (order,), row in models["orders_view"].items()}
    events, last = sum(versions.values()), list(versions)[-LAST_ORDERS:]
    last_events = sum(versions[order] for order in last)

    def last_in_view() -> bool:
        return bool(site.value("select sum(version) from orders_view where id = any(%s)", last) == last_events)

    def last_in_search() -> bool:
        found = site.search.call("POST", f"{site.alias}/_mget?_source=false", {"ids": last})["docs"]
        return all(order.get("found") for order in found)

    def last_in_cache() -> bool:
        return all(site.redis.hget(f"{site.name}:order:{order}", "version") == str(versions[order]) for order in last)

    def sums_agree(name: str) -> Callable[[], bool]:
        columns = TABLES[name][1].split(",")
        totals = tuple(sum(row[place] for row in models[name].values()) for place in range(len(columns)))
        query = f"select {', '.join(f'coalesce(sum({column}), 0)' for column in columns)} from {name}"
        return lambda: site.db.execute(query).fetchone() == totals

    steps: dict[str, list[Callable[[], bool]]] = {
        "orders_view": [last_in_view, lambda: events_in_view(site) == events],
        **{name: [sums_agree(name)] for name in SUMS},
        "search": [last_in_search, lambda: events_in_search(site) == events],
        "cache": [last_in_cache],
    }
    owed = [step for name in names for step in steps[name]]

    def test() -> bool:
        while owed and owed[0]():
            del owed[0]
        return not owed

    return test
