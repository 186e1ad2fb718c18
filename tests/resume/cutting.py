"""Makes the record that a crash would have left."""

import sqlite3
from contextlib import closing


def copy_cut(journal, run_id, name, last):
    with closing(sqlite3.connect(journal)) as database, database:
        database.execute("PRAGMA synchronous = OFF")
        copy = database.execute("INSERT INTO runs VALUES (NULL, ?, NULL, '', 'running', 0, NULL)", [name]).lastrowid
        source = "run = (SELECT id FROM runs WHERE run_id = ?)"
        database.execute(f"INSERT INTO plans SELECT ?, origin, inputs, nodes FROM plans WHERE {source}", [copy, run_id])
        database.execute(
            f"INSERT INTO events SELECT ?, seq, body FROM events WHERE {source} AND seq <= ?", [copy, run_id, last]
        )
