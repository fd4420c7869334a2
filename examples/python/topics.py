"""Reads Foldline's topics with the stock Confluent client and Avro deserializer."""

import json
import os
from collections.abc import Generator
from dataclasses import dataclass
from datetime import datetime
from decimal import Decimal
from typing import Any

from confluent_kafka import Consumer, KafkaError, KafkaException
from confluent_kafka.schema_registry import SchemaRegistryClient
from confluent_kafka.schema_registry.avro import AvroDeserializer
from confluent_kafka.serialization import MessageField, SerializationContext


@dataclass(frozen=True)
class Event:
    stream: str
    version: int
    id: str
    type: str
    occurred_at: datetime
    metadata: dict[str, Any] | None
    data: dict[str, Any] | None
    """None in a stub, which stands for an event that the broker refused."""


def namespaced(name: str) -> str:
    namespace = os.environ.get("FOLDLINE_NAMESPACE")
    return f"{namespace}.{name}" if namespace else name


def topic(category: str, priority: str) -> str:
    return namespaced(f"foldline.{category}.{priority}")


def registry() -> SchemaRegistryClient:
    """The console is the schema registry, and the schema token is its password."""
    address = os.environ.get("FOLDLINE_CONSOLE_ADDR", "127.0.0.1:8081")
    credentials = f"reader:{os.environ['FOLDLINE_SCHEMA_TOKEN']}"
    return SchemaRegistryClient({"url": f"http://{address}", "basic.auth.user.info": credentials})


def parse(value: Any) -> Any:
    """Metadata, and data that fits no schema, come as JSON text. A float would round its numbers."""
    return json.loads(value, parse_float=Decimal) if isinstance(value, str) else value


def follow(group: str, topics: list[str]) -> Generator[Event, None, None]:
    """Yields each event at least once. An event counts as done when the next one is asked for."""
    deserialize = AvroDeserializer(registry())
    consumer = Consumer(
        {
            "bootstrap.servers": os.environ["KAFKA_BROKERS"],
            "group.id": namespaced(group),
            "auto.offset.reset": "earliest",
            "enable.auto.offset.store": False,
            "topic.metadata.refresh.interval.ms": 5000,
        }
    )
    consumer.subscribe(topics)
    try:
        while True:
            message = consumer.poll(0.5)
            if message is None:
                continue
            if error := message.error():
                # The relay makes a topic when it first needs it.
                if error.code() == KafkaError.UNKNOWN_TOPIC_OR_PART:
                    continue
                raise KafkaException(error)
            record = deserialize(message.value(), SerializationContext(str(message.topic()), MessageField.VALUE))
            if not isinstance(record, dict):
                raise TypeError(f"{message.topic()} has no event at offset {message.offset()}")
            yield Event(
                stream=record["stream"],
                version=record["version"],
                id=record["id"],
                type=record["type"],
                occurred_at=record["occurredAt"],
                metadata=parse(record["metadata"]),
                data=parse(record.get("data")),
            )
            try:
                consumer.store_offsets(message)
            except KafkaException as failure:
                # The partition has moved, and its new owner will see the event again.
                if failure.args[0].code() != KafkaError._STATE:
                    raise
    finally:
        consumer.close()
