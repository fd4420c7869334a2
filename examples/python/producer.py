"""Places orders. Each one's row and its events are committed together, or not at all."""

import os
import random
import uuid
from decimal import Decimal

import psycopg
from psycopg.types.json import Jsonb

PRICES = {"lamp": Decimal("24.99"), "bulb": Decimal("1.25"), "voucher": Decimal("-5.00")}


def place_order(db: psycopg.Connection, order_id: str, priority: str) -> None:
    basket = {product: random.randint(1, 3) for product in random.sample(sorted(PRICES), 2)}
    items = [{"productId": name, "quantity": count, "unitPrice": str(PRICES[name])} for name, count in basket.items()]
    events = [
        {"type": "OrderCreated", "data": {"customerId": f"c{random.randint(1, 20)}", "currency": "GBP"}},
        *({"type": "OrderItemAdded", "data": item} for item in items),
        {"type": "OrderConfirmed", "data": {}},
    ]
    total = sum(PRICES[name] * count for name, count in basket.items())
    with db.transaction():
        db.execute("insert into shop.checkouts values (%s, %s)", [order_id, total])
        db.execute("select foldline.append(%s, 0, %s, priority => %s)", [f"order-{order_id}", Jsonb(events), priority])


def produce(priority: str, orders: int) -> None:
    with psycopg.connect(os.environ["DATABASE_URL"], autocommit=True) as db:
        for _ in range(orders):
            place_order(db, str(uuid.uuid4()), priority)
