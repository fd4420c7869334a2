"""The pipeline that a team would otherwise build: Debezium on Kafka Connect, and Kafka Streams."""

import os
import subprocess
from pathlib import Path
from urllib.parse import urlsplit

from .. import kafka
from ..installation import Installation

HERE = Path(__file__).parent
STRINGS = "org.apache.kafka.connect.storage.StringConverter"
KEYWORD, WHOLE, DATE = {"type": "keyword"}, {"type": "long"}, {"type": "date"}
FIELDS = {
    **dict.fromkeys(("id", "customerId", "status", "currency"), KEYWORD),
    **dict.fromkeys(("itemCount", "version"), WHOLE),
    **dict.fromkeys(("createdAt", "updatedAt"), DATE),
    "total": {"type": "double"},
    "items": {"properties": {"productId": KEYWORD, "name": {"type": "text"}}},
}


def worker_settings(mode: str) -> dict[str, object]:
    return {
        "bootstrap.servers": os.environ["KAFKA_BROKERS"],
        "key.converter": STRINGS,
        "value.converter": STRINGS,
        "offset.storage.file.filename": "offsets",
        "listeners": "http://127.0.0.1:0",
        "plugin.discovery": "service_load",
        "producer.linger.ms": 20 if mode == "throughput" else 0,
        "producer.batch.size": 262144,
        "producer.enable.idempotence": "true",
        "producer.max.in.flight.requests.per.connection": 5,
    }


def outbox_settings(site: Installation, mode: str) -> dict[str, object]:
    database = urlsplit(site.url)
    return {
        "name": "outbox",
        "connector.class": "io.debezium.connector.postgresql.PostgresConnector",
        "plugin.name": "pgoutput",
        "database.hostname": database.hostname,
        "database.port": database.port,
        "database.user": database.username,
        "database.dbname": site.name,
        "slot.name": site.name,
        "topic.prefix": site.name,
        "table.include.list": "peer.outbox",
        "publication.autocreate.mode": "filtered",
        "max.batch.size": 8192,
        "max.queue.size": 65536,
        "poll.interval.ms": 20 if mode == "throughput" else 1,
        "transforms": "outbox",
        "transforms.outbox.type": "io.debezium.transforms.outbox.EventRouter",
        "transforms.outbox.route.topic.replacement": f"{site.name}.outbox",
    }


def start(site: Installation, mode: str) -> None:
    """Tuned for `throughput` or for `latency`. Debezium, its relay, is the first of the services."""
    jars, classes = f"{site.options.peer_jars}/*", site.options.work / "classes"
    if not classes.exists():
        subprocess.run(["javac", "-cp", jars, "-d", classes, HERE / "Projections.java"], check=True)
    site.db.execute((HERE / "schema.sql").read_text())
    index = {"settings": {"number_of_replicas": 0}, "mappings": {"dynamic": False, "properties": FIELDS}}
    site.search.send("PUT", site.alias, index)
    kafka.create_topics([f"{site.name}.{topic}" for topic in ("outbox", "orders", "sums")])
    files = {"worker.properties": worker_settings(mode), "outbox.properties": outbox_settings(site, mode)}
    for name, settings in files.items():
        (site.folder / name).write_text("".join(f"{key}={value}\n" for key, value in settings.items()))

    java = ["java", "-Xmx1g", "-XX:+UseParallelGC", "-cp", f"{classes}:{jars}"]
    database = urlsplit(site.url)
    jdbc = f"jdbc:postgresql://{database.hostname}:{database.port}/{site.name}?user={database.username}"
    servers = os.environ["KAFKA_BROKERS"], jdbc, os.environ["ELASTICSEARCH_URL"]
    site.spawn("debezium", [*java, "org.apache.kafka.connect.cli.ConnectStandalone", *files])
    site.spawn("streams", [*java, "Projections", *servers, mode, site.name])
