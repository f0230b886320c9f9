"""Has each file measured, and prints the table."""

from collections.abc import Iterable, Iterator

from bittern.errors import AudioError
from bittern_tools import console
from bittern_tools.measuring.calls import Sheet
from bittern_tools.measuring.rows import (
    BYTES_A_CALL_IS_WORTH,
    WHERE,
    Measured,
    Request,
    measure_sheet,
)
from bittern_tools.pool import in_parallel

_USUAL_CALLS_IN_A_FILE = 100


def _worth_bytes(sheet: Sheet) -> int:
    calls = _USUAL_CALLS_IN_A_FILE if sheet.calls is None else len(sheet.calls)
    return BYTES_A_CALL_IS_WORTH * calls


def write_measurements(request: Request, sheets: list[Sheet], jobs: int | None) -> bool:
    """False if some audio could not be read."""
    failures = 0

    def rows(results: Iterable[tuple[Sheet, Measured | AudioError]]) -> Iterator[list[object]]:
        nonlocal failures
        for sheet, measured in results:
            if isinstance(measured, AudioError):
                failures += 1
                console.unreadable(sheet.path, measured)
                continue
            for reason, count in measured.obstacles.items():
                calls = console.count(count, "call")
                console.warn(f"{sheet.path} has {calls} {reason}, with empty cells.")
            yield from measured.rows

    with in_parallel(
        "Measuring", measure_sheet, request, sheets, _worth_bytes, jobs, beside_results=True
    ) as results:
        console.write_csv([*WHERE, *request.columns], rows(results))
    return not failures
