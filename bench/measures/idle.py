"""The servers are watched alone, and then with every service running and nothing to do."""

import os
import time
from collections.abc import Iterator

import psutil

from ..figures import Figure, expect
from ..installation import EVERY_SERVICE, Installation, cpu_seconds
from ..options import Options

SERVERS = {"Postgres": "DATABASE_URL", "Kafka": "KAFKA_BROKERS", "search": "ELASTICSEARCH_URL", "Redis": "REDIS_URL"}
# Long enough for the start to be over, and for the watch to hold two turns of housekeeping.
SETTLE_SECONDS, WATCHED_SECONDS = 20, 60
UNIT = "% of a core"


def server(setting: str) -> psutil.Process:
    """Whichever process listens on the setting's port."""
    port = int(os.environ[setting].rpartition(":")[2].partition("/")[0])
    for socket in psutil.net_connections("tcp"):
        if socket.status == psutil.CONN_LISTEN and socket.laddr and socket.laddr.port == port and socket.pid:
            return psutil.Process(socket.pid)
    raise LookupError(f"no process of this user serves {setting}")


def busy(options: Options, groups: dict[str, psutil.Process]) -> dict[str, float]:
    def used() -> dict[str, float]:
        return {name: cpu_seconds([process, *process.children()]) for name, process in groups.items()}

    seconds = options.scaled(WATCHED_SECONDS)
    time.sleep(options.scaled(SETTLE_SECONDS))
    before = used()
    time.sleep(seconds)
    return {name: 100 * (after - before[name]) / seconds for name, after in used().items()}


def measure(options: Options) -> Iterator[Figure]:
    """The CPU of all idle services, with what they add to the servers' own."""
    servers = {name: server(setting) for name, setting in SERVERS.items()}
    with Installation(options, EVERY_SERVICE) as site:
        alone = busy(options, servers)
        site.start()
        together = busy(options, servers | {service.name: service.process for service in site.services})
        expect("services that exited", [each.name for each in site.services if each.process.poll() is not None], [])
        expect("states", {projection["state"] for projection in site.status()["projections"]}, {"following"})
    for name, share in together.items():
        yield Figure(name, share, UNIT, *(("that server alone", alone[name]) if name in alone else ("a core", 100)))
    yield Figure("all services", sum(together[name] for name in EVERY_SERVICE), UNIT, "a core", 100)
    yield Figure("with what they add to the servers", sum(together.values()) - sum(alone.values()), UNIT, "a core", 100)
