"""Makes the record that a crash would have left."""

from tests.journal.inside import opened


def copy_cut(journal, run_id, name, last):
    with opened(journal) as database:
        database.execute("PRAGMA synchronous = OFF; BEGIN IMMEDIATE")
        database.execute("INSERT INTO runs VALUES (NULL, ?, NULL, '', 'running', 0, NULL)", [name])
        both = [database.last_insert_rowid(), run_id]
        source = "run = (SELECT id FROM runs WHERE run_id = ?)"
        database.execute(f"INSERT INTO plans SELECT ?, origin, inputs, nodes FROM plans WHERE {source}", both)
        database.execute(
            f"INSERT INTO parts SELECT ?, value, part, parts, is_text, body FROM parts WHERE {source}", both
        )
        database.execute(
            f"INSERT INTO events SELECT ?, seq, body FROM events WHERE {source} AND seq <= ?", [*both, last]
        )
        database.execute("COMMIT")
