"""A database and a namespace of its own on the servers, and the processes that work there."""

import json
import os
import re
import secrets
import subprocess
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from http.client import HTTPConnection
from pathlib import Path
from typing import Any, Self
from urllib.parse import urlsplit

import psutil
import psycopg
import redis

from . import kafka
from .figures import until
from .options import Options

PIPELINE = ("outbox-relay", "search-projector", "stats-projector")
EVERY_SERVICE = (*PIPELINE, "cache-projector", "order-api", "console")
SINKS = {"search-projector": "ELASTICSEARCH_URL", "cache-projector": "REDIS_URL"}
LOG_CHARACTERS_SHOWN = 1500


class Client:
    """One connection to a server that speaks JSON."""

    def __init__(self, address: str, token: str | None = None) -> None:
        self.connection = HTTPConnection(address, timeout=120)
        self.headers = {"content-type": "application/json"} | ({"authorization": f"Bearer {token}"} if token else {})

    def send(self, method: str, path: str, body: object = None) -> bytes:
        self.connection.request(method, path, None if body is None else json.dumps(body).encode(), self.headers)
        reply = self.connection.getresponse()
        content = reply.read()
        if reply.status >= 300:
            raise RuntimeError(f"{method} {path} answered {reply.status}: {content[:300]!r}")
        return content

    def call(self, method: str, path: str, body: object = None) -> Any:
        return json.loads(self.send(method, path, body))


@dataclass(frozen=True)
class Service:
    """A running process."""

    name: str
    process: psutil.Popen
    log: Path

    def address(self, what: str) -> str:
        def found() -> list[str]:
            if self.process.poll() is not None:
                raise RuntimeError(f"{self.name} has exited")
            lines = (line for line in self.log.read_text().splitlines() if f'"what":"{what}"' in line)
            return re.findall(r'"addr":"([^"]+)"', "".join(lines))

        until(f"{self.name} to listen", found)
        return found()[0]

    def peak_mib(self) -> float:
        return int(re.findall(r"VmHWM:\s+(\d+)", Path(f"/proc/{self.process.pid}/status").read_text())[0]) / 1024


def cpu_seconds(processes: Sequence[psutil.Process]) -> float:
    """Their own, and that of their children which have ended."""
    return sum(sum(process.cpu_times()[:4]) for process in processes)


@contextmanager
def frozen(services: Sequence[Service]) -> Iterator[None]:
    for service in services:
        service.process.suspend()
    yield
    for service in services:
        service.process.resume()


class Installation:
    """Leaving its `with` block ends its processes and removes its data. `programs` decide which servers it uses."""

    def __init__(self, options: Options, programs: Sequence[str] = ()) -> None:
        self.options, self.programs = options, programs
        self.name = f"bench_{secrets.token_hex(4)}"
        self.alias = f"/{self.name}-orders"
        self.folder = options.work / self.name
        self.url = urlsplit(os.environ["DATABASE_URL"])._replace(path=f"/{self.name}").geturl()
        self.token = secrets.token_hex(16)
        self.services: list[Service] = []
        self.search = Client(urlsplit(os.environ["ELASTICSEARCH_URL"]).netloc)
        self.redis: Any = redis.Redis.from_url(os.environ["REDIS_URL"], decode_responses=True)
        servers = [
            server for program, server in {**SINKS, "outbox-relay": "KAFKA_BROKERS"}.items() if program in programs
        ]
        self.environment = {name: os.environ[name] for name in ("PATH", *servers)} | {
            "DATABASE_URL": self.url,
            "FOLDLINE_NAMESPACE": self.name,
            "FOLDLINE_TOKEN": self.token,
            "FOLDLINE_API_ADDR": "127.0.0.1:0",
            "FOLDLINE_CONSOLE_ADDR": "127.0.0.1:0",
        }

    def __enter__(self) -> Self:
        self.folder.mkdir()
        administer(f"create database {self.name}")
        self.db = self.connect()
        return self

    def __exit__(self, failure: type[BaseException] | None, *_: object) -> None:
        if failure:
            subprocess.run(self.command("status"), env=self.environment, check=False)
        for service in self.services:
            if service.process.poll() is None:
                service.process.kill()
            service.process.wait()
            if failure:
                print(f"--- {service.name}\n{service.log.read_text()[-LOG_CHARACTERS_SHOWN:]}")
        self.db.close()
        with ExitStack() as each:
            each.callback(self.drop_database)
            each.callback(kafka.delete_topics, self.name)
            each.callback(self.drop_views)

    def drop_database(self) -> None:
        # A replication slot is in use until its server process notices that the reader is gone.
        in_use = f"select from pg_replication_slots where database = '{self.name}' and active"
        until("the replication slot", lambda: administer(in_use) == 0)
        administer(f"drop database {self.name} with (force)")

    def drop_views(self) -> None:
        self.search.connection.close()
        for index in self.search.call("GET", f"/{self.name}-*/_alias"):
            self.search.send("DELETE", f"/{index}")
        if keys := self.redis.keys(f"{self.name}:*"):
            self.redis.unlink(*keys)

    def connect(self) -> psycopg.Connection[Any]:
        return psycopg.connect(self.url, autocommit=True)

    def value(self, query: str, *parameters: object) -> Any:
        return self.db.execute(query, parameters or None).fetchall()[0][0]

    def psql(self, command: str) -> None:
        subprocess.run(["psql", "-qX", "-c", command, self.url], check=True)

    def command(self, *arguments: object) -> list[str]:
        return [str(self.options.binaries / "foldline"), *map(str, arguments)]

    def foldline(self, *arguments: object) -> str:
        return subprocess.check_output(self.command(*arguments), env=self.environment, text=True)

    def status(self) -> Any:
        return json.loads(self.foldline("status", "--json"))

    def spawn(self, name: str, command: Sequence[str]) -> Service:
        log = self.folder / f"{len(self.services)}-{name}.log"
        with log.open("w") as out:
            process = psutil.Popen(command, env=self.environment, cwd=self.folder, stdout=out, stderr=out)
        self.services.append(Service(name, process, log))
        return self.services[-1]

    def named(self, *names: str) -> list[Service]:
        return [service for service in self.services if service.name in names]

    def start(self, replicas: int = 1) -> None:
        """Migrates, starts the programs with default settings, and waits until each projector follows its source."""
        self.foldline("migrate")
        for name in self.programs:
            for _ in range(replicas if name.endswith("-projector") else 1):
                self.spawn(name, [str(self.options.binaries / name)])
        # An order that is never created shows in no read model, but it has its category's topics made.
        self.value("""select foldline.append('order-unseen', 0, '[{"type": "OrderCancelled"}]')""")
        self.value("""select foldline.append('product-unseen', 0, '[{"type": "Noted"}]')""")
        self.foldline("wait", "--timeout=120")
        if "KAFKA_BROKERS" in self.environment:
            groups = 2 * len(self.status()["projections"])
            until("the consumer groups", lambda: kafka.stable_group_sizes(self.name) == [replicas] * groups, 0.1)


def administer(statement: str) -> int:
    """Runs it outside any installation, and returns the number of rows."""
    with psycopg.connect(os.environ["DATABASE_URL"], autocommit=True) as db:
        return db.execute(statement).rowcount
