"""Adds up what was put into each order. An event counts once, however often it is delivered."""

import os
from contextlib import closing
from decimal import Decimal, InvalidOperation
from typing import Any

import psycopg
from topics import Event, follow, parse, topic


def data_of(db: psycopg.Connection, event: Event) -> Any:
    """A stub only says where the event is in the store."""
    if event.data is not None:
        return event.data
    query = "select data::text from foldline.events where stream = %s and version = %s"
    [(text,)] = db.execute(query, [event.stream, event.version])
    return parse(text)


def amount_of(db: psycopg.Connection, event: Event) -> Decimal:
    if event.type != "OrderItemAdded":
        return Decimal(0)
    item = data_of(db, event)
    try:
        return Decimal(item["unitPrice"]) * int(item["quantity"])
    except (KeyError, TypeError, ValueError, InvalidOperation) as error:
        raise ValueError(f"{event.stream}, version {event.version}: no quantity and price in {item}") from error


def handle(db: psycopg.Connection, event: Event) -> None:
    """A stream's events first arrive in order, so one whose version is not past the saved one is a duplicate."""
    db.execute(
        """
        insert into shop.totals as saved values (%s, %s, %s, %s)
        on conflict (stream) do update
        set version = excluded.version,
            total = saved.total + excluded.total,
            confirmed = saved.confirmed or excluded.confirmed
        where saved.version < excluded.version
        """,
        [event.stream, event.version, amount_of(db, event), event.type == "OrderConfirmed"],
    )


def consume(group: str, priority: str) -> None:
    with (
        psycopg.connect(os.environ["DATABASE_URL"], autocommit=True) as db,
        closing(follow(f"{group}.{priority}", [topic("order", priority)])) as events,
    ):
        for event in events:
            handle(db, event)
