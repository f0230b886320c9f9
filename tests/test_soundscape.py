"""Levels and indices, against known answers, SciPy and scikit-maad."""

import csv
from pathlib import Path

import numpy as np
import pytest
import scipy.signal
from matplotlib.image import imread

from bittern.events import Gap, Levels
from bittern_tools.benchmark.soundscapes import maad_indices
from scenes import RATE_HZ, hear, only, scene
from tiers import peer


def table(name):
    with Path("out", f"{name}.csv").open() as file:
        return list(csv.DictReader(file))


def bands_of(row):
    return {float(name[3:-3]): float(x) for name, x in row.items() if name.startswith("db_") and x}


@pytest.mark.parametrize("rate_hz", [2000, 48_000, 384_000])
def test_a_tone_and_white_noise_have_their_known_levels(bittern, write_audio, rate_hz):
    samples = 0.1 + scene(20, (-1, 21, 630, 0.05), rate_hz=rate_hz, noise=0.01)
    write_audio("20240601_050000Z.wav", samples, rate_hz, subtype="FLOAT")
    bittern("soundscape", ".", "-o", "out", "--calibration", "100")
    (row,) = table("levels")
    levels_db, tone_db = bands_of(row), 100 + 10 * np.log10(0.05**2 / 2)
    assert levels_db.pop(630) == pytest.approx(tone_db, abs=0.15)
    assert float(row["level_db"]) == pytest.approx(
        10 * np.log10(10 ** (tone_db / 10) + 1e6), abs=0.1
    )
    for hertz, level_db in levels_db.items():
        expected_db = 60 + 10 * np.log10(0.2308 * hertz / (rate_hz / 2))
        assert level_db == pytest.approx(expected_db, abs=0.15 + 16 / np.sqrt(4.6 * hertz))
    assert imread("out/spectrogram.png")[..., :3].std() > 0.1


def test_the_spectrogram_is_welchs_and_percentiles_are_of_time(bittern, write_audio):
    samples = scene(60, (0, 12, 1000, 0.1), noise=0.01)
    write_audio("a.wav", samples, subtype="FLOAT")
    bittern("soundscape", "a.wav", "-o", "out")
    _, density = scipy.signal.welch(samples, RATE_HZ, nperseg=1024)
    (row,) = table("spectrogram")
    np.testing.assert_allclose(
        list(bands_of(row).values())[2:], 10 * np.log10(density[2:-1]), atol=0.06
    )
    (band,) = (row for row in table("percentiles") if row["band_hz"] == "1000")
    measured = [float(band[name]) for name in ("p50_db", "p90_db", "mean_db")]
    assert measured == pytest.approx([-55.1, -23.0, -30.0], abs=0.4)


def test_indices_agree_with_scikit_maad(bittern, write_audio):
    peer("maad")
    notes = [(0.3 * n, 0.3 * n + 0.1, 1500 + 700 * (n % 7), 0.01 * (1 + n % 3)) for n in range(60)]
    path = write_audio("a.wav", scene(30, *notes, rate_hz=48_000), 48_000)
    bittern("soundscape", path, "-o", "out")
    (row,), expected = table("indices"), maad_indices(path)
    assert float(row.pop("ndsi")) == pytest.approx(expected.pop("ndsi"), abs=0.01)
    assert {name: float(row[name]) for name in expected} == pytest.approx(expected, rel=0.002)


def test_odd_files_get_empty_cells_and_bad_ones_are_named(bittern, write_audio):
    write_audio("card/fast.wav", np.c_[scene(2, rate_hz=96_000), np.zeros(192_000)], 96_000)
    write_audio(
        "card/holed.wav", np.r_[scene(1.5), np.full(40_000, np.nan), scene(1)], subtype="FLOAT"
    )
    write_audio("card/slow.wav", scene(2, rate_hz=3000), 3000)
    write_audio("card/tiny.wav", scene(0.001))
    Path("card/text.wav").write_text("not audio")
    assert (
        "text.wav" in bittern("soundscape", "card", "-o", "out", "--every", "2s", status=1).stderr
    )
    rows = table("indices")
    assert [(r["start_s"], r["audio_s"], bool(r["aci"]), bool(r["ndsi"])) for r in rows] == [
        ("0.000", "2.000", True, True),
        ("0.000", "2.000", False, False),
        ("0.000", "1.500", True, True),
        ("4.000", "1.000", True, True),
        ("0.000", "2.000", True, False),
        ("0.000", "0.001", False, False),
    ]
    fast, silent, *_, slow = map(bands_of, table("levels"))
    assert (min(fast), max(fast), silent, max(slow)) == (40, 40_000, {}, 1250)
    assert "nan" not in "".join(path.read_text() for path in Path("out").glob("*.csv"))


def test_a_report_replaces_only_a_report(bittern, write_audio):
    write_audio("a.wav", scene(2))
    Path("levels.csv").write_text("mine")
    assert "another folder" in bittern.refusal("soundscape", "a.wav", "-o", ".")
    assert Path("levels.csv").read_text() == "mine"
    for every in ("1min", "1s"):
        bittern("soundscape", "a.wav", "-o", "out", "--every", every)
    assert len(table("levels")) == 2


def test_logged_levels_do_not_depend_on_the_blocks():
    samples, settings = (
        scene(25, (3, 4, 1000)),
        "{levels: 10s, detectors: {calls: {type: hilbert}}}",
    )
    whole = hear(settings, samples, Gap(RATE_HZ, "overrun"), samples[:40_000])
    assert whole == hear(
        settings, *np.array_split(samples, 97), Gap(RATE_HZ, "overrun"), samples[:40_000]
    )
    spans_s = [(each.start / RATE_HZ, each.end / RATE_HZ) for each in only(Levels, whole)]
    assert spans_s == [(0, 10), (10, 20), (20, 25), (26, 28.5)]


def test_a_station_logs_the_levels_that_its_audio_has(bittern, write_audio):
    write_audio("20240601_050000Z.wav", scene(30, (12, 14, 1000)))
    Path("site.yaml").write_text("levels: {every: 10s}")
    assert "Warning" not in bittern("replay", ".", "-c", "site.yaml", "-o", "station").stderr
    bittern("soundscape", "station", "-o", "out")
    logged = table("levels")
    bittern("soundscape", ".", "-o", "out", "--every", "10s")
    for ours, theirs in zip(logged, table("levels"), strict=True):
        assert ours["time_utc"] == theirs["time_utc"]
        assert bands_of(ours) == pytest.approx(bands_of(theirs), abs=0.02)


def test_an_interval_depends_on_nothing_before_it(bittern, write_audio):
    thump = 0.5 * np.exp(-np.arange(10 * RATE_HZ) / RATE_HZ)
    for name, start in [("SM1", thump), ("SM2", 0)]:
        samples = np.r_[scene(10) + start, scene(10, seed=1), np.zeros(10 * RATE_HZ)]
        write_audio(f"{name}_20240601_050000.wav", samples, subtype="FLOAT")
    bittern("soundscape", ".", "-o", "out", "--every", "10s")
    _, after_it, silence, _, same, _ = (list(row.values())[7:] for row in table("indices"))
    assert after_it == same
    assert not any([*silence, table("levels")[2]["level_db"]])
    assert {row["recorder"] for row in table("percentiles")} == {"SM1", "SM2"}
