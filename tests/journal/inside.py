"""Looks into a journal, or changes it, behind planrun's back.

With apsw, as planrun does: in one process, it and sqlite3 would drop each other's locks.
"""

from contextlib import closing, contextmanager

import apsw

from planrun._journal.formats import WRITE_PERMIT


@contextmanager
def opened(path, permitted=True):
    with closing(apsw.Connection(str(path))) as database:
        database.set_busy_timeout(30_000)
        if permitted:
            database.create_scalar_function(WRITE_PERMIT, lambda: None)
        yield database


def execute(path, statement):
    with opened(path) as database:
        return database.execute(statement).fetchall()
