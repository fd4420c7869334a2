"""Live appends, and the time until they show."""

import random
import re
import secrets
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from threading import Event

from .figures import PATIENCE_SECONDS
from .installation import Installation

WRITERS = 4


def creation(order: str, schema: str = "foldline") -> str:
    """The statement that creates the order whose id is this SQL expression."""
    event = """[{"type": "OrderCreated", "data": {"customerId": "c"}}]"""
    return f"select {schema}.append('order-' || {order}, 0, '{event}')"


class Load:
    """A run of pgbench, in whose statement `:id` is a fresh number."""

    def __init__(self, site: Installation, statement: str, seconds: int, *flags: str) -> None:
        script = site.folder / "load.sql"
        script.write_text(f"\\set id random(1, 900000000000000000)\n{statement};\n")
        self.service = site.spawn("pgbench", ["pgbench", "-n", f"-T{seconds}", f"-f{script}", *flags, site.url])

    def is_running(self) -> bool:
        return self.service.process.poll() is None

    def finish(self) -> tuple[int, float]:
        """How many statements ran, and how many a second."""
        if self.service.process.wait() != 0:
            raise RuntimeError("pgbench failed")
        report = self.service.log.read_text()
        return int(re.findall(r"actually processed: (\d+)", report)[0]), float(re.findall(r"tps = ([\d.]+)", report)[0])


def for_seconds(seconds: float) -> Callable[[], bool]:
    end = time.monotonic() + seconds
    return lambda: time.monotonic() < end


class Probes:
    """Creates orders at random moments, whether or not the earlier ones show yet, and watches for each."""

    def __init__(
        self, site: Installation, rate: float, pause_seconds: float, schema: str = "foldline", with_search: bool = True
    ) -> None:
        self.site, self.rate, self.pause_seconds = site, rate, pause_seconds
        self.schema, self.with_search = schema, with_search
        self.committed: dict[str, float] = {}

    def waits_ms(self, going_on: Callable[[], bool]) -> list[float]:
        """For each order, from its commit until it can be read by id from Postgres and from search."""
        stop = Event()
        waits: list[float] = []
        with ThreadPoolExecutor(WRITERS) as pool:
            writers = [pool.submit(self.write, stop) for _ in range(WRITERS)]
            try:
                while (going_on() or len(waits) < 2) and not any(writer.done() for writer in writers):
                    waits += self.look()
            finally:
                stop.set()
        for writer in writers:
            writer.result()
        while self.committed:
            waits += self.look()
        return waits

    def write(self, stop: Event) -> None:
        with self.site.connect() as db:
            due = time.monotonic()
            while not stop.wait((due := due + random.expovariate(self.rate / WRITERS)) - time.monotonic()):
                order = f"probe{secrets.token_hex(8)}"
                db.execute(creation("%s::text", self.schema), (order,))
                self.committed[order] = time.monotonic()

    def look(self) -> list[float]:
        time.sleep(self.pause_seconds)
        if not (awaited := list(self.committed)):
            return []
        if time.monotonic() - self.committed[awaited[0]] > PATIENCE_SECONDS:
            raise TimeoutError(f"order {awaited[0]} never showed")
        # Unprepared, since a plan made while the table was small would scan it.
        rows = self.site.db.execute("select id from orders_view where id = any(%s)", (awaited,), prepare=False)
        shown = [order for (order,) in rows]
        if shown and self.with_search:
            found = self.site.search.call("POST", f"{self.site.alias}/_mget?_source=false", {"ids": shown})["docs"]
            shown = [order["_id"] for order in found if order.get("found")]
        return [1000 * (time.monotonic() - self.committed.pop(order)) for order in shown]
