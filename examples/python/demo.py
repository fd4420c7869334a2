"""Runs two producers and three consumers against a running Foldline, and compares their totals."""

import argparse
import multiprocessing
import os
import signal
import sys
import time
from collections.abc import Sequence
from multiprocessing.process import BaseProcess
from pathlib import Path

import psycopg
from consumer import consume
from producer import produce

TALLY = """
select count(*), count(*) filter (where confirmed), count(*) filter (where confirmed and t.total = c.total)
from shop.checkouts c left join shop.totals t on t.stream = 'order-' || c.order_id
"""


def consume_until_stopped(group: str, priority: str) -> None:
    """SIGTERM unwinds the consumer, which then commits its offsets and leaves its group."""
    signal.signal(signal.SIGTERM, lambda *_: sys.exit())
    consume(group, priority)


def watch(db: psycopg.Connection, producers: Sequence[BaseProcess], consumers: Sequence[BaseProcess]) -> int:
    """Waits until every order is consumed, and returns the exit code."""
    while not any(process.exitcode for process in [*producers, *consumers]):
        all_placed = all(producer.exitcode == 0 for producer in producers)
        [(placed, consumed, right)] = db.execute(TALLY)
        if all_placed and consumed == placed:
            print(f"{placed} orders placed, {consumed} consumed, {right} with the right total")
            return 0 if right == placed else 1
        time.sleep(0.2)
    return 1


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--orders", type=int, default=100, help="how many orders each producer places")
    parser.add_argument("--group", default="shop", help="the consumer group; a new one reads the topics again")
    args = parser.parse_args()

    spawn = multiprocessing.get_context("spawn").Process
    producers = [spawn(target=produce, args=(priority, args.orders)) for priority in ("high", "low")]
    # Two consumers share the high topic. The low one has its own, so neither priority holds up the other.
    consumers = [
        spawn(target=consume_until_stopped, args=(args.group, priority)) for priority in ("high", "high", "low")
    ]
    with psycopg.connect(os.environ["DATABASE_URL"], autocommit=True) as db:
        db.execute(Path(__file__).with_name("tables.sql").read_bytes())
        for process in producers + consumers:
            process.start()
        try:
            return watch(db, producers, consumers)
        finally:
            for process in producers + consumers:
                process.terminate()


if __name__ == "__main__":
    sys.exit(main())
