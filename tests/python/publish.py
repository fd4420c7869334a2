"""Stands in for the relay: writes the stored events with fastavro, under chosen versions of their schemas."""

import io
import json
import os
import sys

import fastavro
import psycopg
from confluent_kafka import Producer
from topics import registry, topic

STORED = "select stream, version, id::text, type, occurred_at, data from foldline.events order by seq"
# The header by which a projector knows a record for its own store's.
PAGE = """
    select int8send(position) || uuid_send(last_id) || int8send((extract(epoch from now()) * 1e6)::bigint)
           || uuid_send(installation) || int4send(1)
    from foldline.advance(), foldline.store"""


def main() -> None:
    """Each argument is the version of its type's schema to write the next stored event under."""
    schemas = registry()
    producer = Producer({"bootstrap.servers": os.environ["KAFKA_BROKERS"], "partitioner": "murmur2_random"})
    with psycopg.connect(os.environ["DATABASE_URL"]) as db:
        rows = db.execute(STORED).fetchall()
        [(page,)] = db.execute(PAGE).fetchall()
    for (stream, version, id, kind, at, data), schema_version in zip(rows, sys.argv[1:], strict=True):
        registered = schemas.get_version(f"foldline.event.order.{kind}", int(schema_version))
        assert registered.schema_id is not None and registered.schema.schema_str is not None
        value = io.BytesIO()
        value.write(b"\0" + registered.schema_id.to_bytes(4))
        record = {"stream": stream, "version": version, "id": id, "type": kind, "occurredAt": at, "data": data}
        fastavro.schemaless_writer(value, json.loads(registered.schema.schema_str), record, strict_allow_default=True)
        producer.produce(topic("order", "high"), key=stream, value=value.getvalue(), headers={"foldline.page": page})
    assert producer.flush(120) == 0


if __name__ == "__main__":
    main()
