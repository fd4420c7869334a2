"""Decodes the topics as the example does, and fails unless every stored event comes out as it was stored."""

import os
from contextlib import closing
from dataclasses import replace

import psycopg
from topics import Event, follow, parse, topic

STORED = "select stream, version, id::text, type, occurred_at, metadata::text, data::text from foldline.events"


def main() -> None:
    with psycopg.connect(os.environ["DATABASE_URL"]) as db:
        rows = db.execute(STORED).fetchall()
    stored = {
        (stream, version): Event(stream, version, id, kind, at, parse(metadata), parse(data))
        for stream, version, id, kind, at, metadata, data in rows
    }
    owed = set(stored)
    names = [topic(category, priority) for category in ("order", "product") for priority in ("high", "low")]
    with closing(follow("decode", names)) as events:
        while owed:
            event = next(events)
            expected = stored[event.stream, event.version]
            assert event.data is not None and expected.data is not None
            # Avro has no absent field, so a typed record has null for one.
            data = {key: value for key, value in event.data.items() if value is not None or key in expected.data}
            assert replace(event, data=data) == expected, f"{event} was stored as {expected}"
            owed.discard((event.stream, event.version))
    print(f"{len(stored)} events decoded")


if __name__ == "__main__":
    main()
