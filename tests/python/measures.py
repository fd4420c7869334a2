"""Decodes a number of events as the example does, and fails unless each is as its metadata says."""

import sys
from contextlib import closing
from itertools import islice

from topics import follow, topic


def main() -> None:
    with closing(follow("measures", [topic("meter", "high")])) as events:
        for event in islice(events, int(sys.argv[1])):
            assert event.data is not None and event.metadata is not None
            # The event has one field, and a typed record has null for each of the others.
            assert (len(event.data) > 1) == event.metadata["typed"], event
            assert "equals" not in event.metadata or event.metadata["equals"] in event.data.values(), event


if __name__ == "__main__":
    main()
