"""Deletes old runs, with their tasks. Trust, quotas and what routing has learnt are kept apart from them, and stay."""

import sqlite3
from pathlib import Path

from planrun._journal.ownership import owner_of, sweep

_OLD = """
    SELECT id, run_id, started FROM runs WHERE started < ?1 AND ?1 > coalesce(
        ended, (SELECT json_extract(body, '$.time') FROM events WHERE run = runs.id ORDER BY seq DESC LIMIT 1), started
    )
"""
# Live runs share the journal, and have to get their turn to write.
_RUNS_A_TRANSACTION = 200


def prune(database: sqlite3.Connection, journal: Path, before: float, dry_run: bool) -> list[str]:
    old = database.execute(_OLD, [before]).fetchall()
    pruned = []
    for start in range(0, len(old), _RUNS_A_TRANSACTION):
        with database:
            database.execute("BEGIN" if dry_run else "BEGIN IMMEDIATE")
            for number, run_id, started in old[start : start + _RUNS_A_TRANSACTION]:
                # It may have been resumed since it was listed.
                if (
                    owner_of(journal, number, started)
                    or not database.execute(f"{_OLD} AND id = ?2", [before, number]).fetchall()
                ):
                    continue
                pruned.append(run_id)
                if not dry_run:
                    database.execute("DELETE FROM runs WHERE id = ?", [number])
                    database.execute("DELETE FROM tasks WHERE run_id = ? AND NOT (is_load AND owner IS NULL)", [run_id])
    if pruned and not dry_run:
        sweep(journal)
        database.executescript("PRAGMA incremental_vacuum; PRAGMA wal_checkpoint(TRUNCATE)")
    return pruned
