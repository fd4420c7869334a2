"""The topics and consumer groups of a namespace."""

import os
from functools import cache

from confluent_kafka import ConsumerGroupState
from confluent_kafka.admin import AdminClient
from confluent_kafka.cimpl import NewTopic

PARTITIONS = 6


@cache
def admin() -> AdminClient:
    return AdminClient({"bootstrap.servers": os.environ["KAFKA_BROKERS"]})


def create_topics(names: list[str]) -> None:
    for creation in admin().create_topics([NewTopic(name, PARTITIONS) for name in names]).values():
        creation.result()


def delete_topics(namespace: str) -> None:
    if names := [name for name in admin().list_topics(timeout=60).topics if name.startswith(f"{namespace}.")]:
        for deletion in admin().delete_topics(names).values():
            deletion.result()


def stable_group_sizes(namespace: str) -> list[int]:
    groups = admin().list_consumer_groups(states={ConsumerGroupState.STABLE}).result().valid
    names = [group.group_id for group in groups if group.group_id.startswith(f"{namespace}.")]
    return [len(group.result().members) for group in admin().describe_consumer_groups(names).values()] if names else []
