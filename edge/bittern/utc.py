"""UTC as the tables and the messages spell it."""

from datetime import UTC, datetime


def utc_text(time: datetime, timespec: str = "milliseconds") -> str:
    return f"{time.astimezone(UTC).isoformat('T', timespec)[:-6]}Z"
