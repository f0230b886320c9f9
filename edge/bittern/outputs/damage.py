"""Tells a database that is damaged from one that is busy, or on a card that is full or locked."""

import re
import sqlite3
from contextlib import suppress
from pathlib import Path

#: SQLite's complaint may quote the damaged text, which Python then fails to decode.
FAULTS = (sqlite3.DatabaseError, UnicodeDecodeError)
_OF_A_CHANGED_BYTE = re.compile(
    "unsupported file format|no such (table|column)|has .*columns?|Could not decode"
)
_WRITE_VERSION_AT, _NEWEST_WRITE_VERSION = 18, 2


def result_code(error: Exception) -> int:
    """SQLite's primary one."""
    return getattr(error, "sqlite_errorcode", 0) & 0xFF


def is_damage(error: Exception, path: Path) -> bool:
    if result_code(error) == sqlite3.SQLITE_READONLY:
        with suppress(OSError), path.open("rb") as file:
            return file.read(100)[_WRITE_VERSION_AT:][:1] > bytes([_NEWEST_WRITE_VERSION])
    return (
        isinstance(error, UnicodeDecodeError)
        or result_code(error) in (sqlite3.SQLITE_CORRUPT, sqlite3.SQLITE_NOTADB)
        or bool(_OF_A_CHANGED_BYTE.search(str(error)))
    )
