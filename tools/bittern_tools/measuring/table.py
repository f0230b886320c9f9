"""Has each file measured, and prints the table."""

from collections.abc import Iterable, Iterator

from bittern.errors import AudioError
from bittern_tools import console
from bittern_tools.measuring.calls import Sheet
from bittern_tools.measuring.rows import WHERE, Measured, Request, measure_sheet
from bittern_tools.pool import local_pool, usual_jobs

_USUAL_CALLS_IN_A_FILE = 100
_BYTES_A_CALL_IS_WORTH = 20_000  # of replay, which pools go by


def _count(sheet: Sheet) -> int:
    return _USUAL_CALLS_IN_A_FILE if sheet.calls is None else len(sheet.calls)


def write_measurements(request: Request, sheets: list[Sheet], jobs: int | None) -> bool:
    """False if some audio could not be read."""
    total = sum(map(_count, sheets))
    jobs = max(1, min(len(sheets), jobs or usual_jobs(total * _BYTES_A_CALL_IS_WORTH)))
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

    with (
        console.progress("Measuring", beside_results=True) as show_share,
        local_pool(jobs, request, lambda done: show_share(min(1, done / max(1, total)))) as pool,
    ):
        results = pool.map(
            measure_sheet, sheets, lambda each: _BYTES_A_CALL_IS_WORTH * _count(each)
        )
        console.write_csv([*WHERE, *request.columns], rows(results))
    return not failures
