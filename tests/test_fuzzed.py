"""What fuzzing starts from, and each input that it once broke a reader with."""

from pathlib import Path

import pytest

from fuzz.readers import SEEDS

CASES = Path(__file__).parent / "fuzz/cases"


@pytest.mark.usefixtures("desk")
@pytest.mark.parametrize("reader", SEEDS)
def test_no_reader_crashes(reader):
    for data in [*SEEDS[reader], *map(Path.read_bytes, CASES.glob(f"{reader.__name__}-*"))]:
        reader(data)
