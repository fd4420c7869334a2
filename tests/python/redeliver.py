"""Hands every stored event to the example's consumer once more, as a stub."""

import os

import psycopg
from consumer import handle
from topics import Event

with psycopg.connect(os.environ["DATABASE_URL"], autocommit=True) as db:
    rows = db.execute("select stream, version, id::text, type, occurred_at from foldline.events order by seq")
    for stream, version, id, kind, at in rows.fetchall():
        handle(db, Event(stream, version, id, kind, at, metadata=None, data=None))
