"""`bittern locate`."""

from pathlib import Path

import numpy as np
import pytest
import scipy.optimize

from bittern_tools.benchmark import flight
from bittern_tools.location.solver import Solver, distances
from tiers import by_tier

SQUARE_M = [(0, 0, 0), (20, 0, 0), (0, 20, 0), (20, 20, 0)]
CHIRPS = "detectors: {calls: {type: hilbert, band_hz: [1000, 9000]}}"


def heard_at(receivers_m, sources, rate_hz=24_000, speed_m_s=343, length_s=3, call_s=0.05):
    """Each source is a time and a position. Its call is a burst of noise, delayed exactly."""
    random, size = np.random.default_rng(0), round(length_s * rate_hz)
    hertz, spectra = np.fft.rfftfreq(size, 1 / rate_hz), 0
    for time_s, position_m in sources:
        length = round(call_s * rate_hz)
        call = np.fft.rfft(0.1 * random.standard_normal(length) * np.hanning(length), size)
        ranges_m = np.linalg.norm(np.subtract(receivers_m, position_m), axis=1)
        turns = np.exp(-2j * np.pi * np.outer(hertz, time_s + ranges_m / speed_m_s))
        spectra = spectra + call[:, None] * turns * ranges_m.min() / ranges_m
    return np.fft.irfft(spectra, size, axis=0) + random.normal(0, 0.001, (size, len(receivers_m)))


@pytest.fixture
def locate(bittern, write_audio):
    def run(receivers_m, audio, *options, rate_hz=24_000, config=CHIRPS):
        rows = (f"{n},{x},{y},{z}\n" for n, (x, y, z) in enumerate(receivers_m, start=1))
        Path("array.csv").write_text("channel,x_m,y_m,z_m\n" + "".join(rows))
        Path("c.yaml").write_text(config or "")
        options = (*options, "-c", "c.yaml") if config else options
        path = write_audio("a.wav", audio, rate_hz)
        return bittern.table("locate", path, "--receivers", "array.csv", *options)

    return run


def miss_m(row, position_m):
    return np.linalg.norm(np.array([row["x_m"], row["y_m"], row["z_m"]], float) - position_m)


@pytest.mark.parametrize("echo", ["ground", "clutter", "same"])
def test_a_bat_is_followed_past_a_tetrahedron_through_loud_echoes(tmp_path, echo):
    seeds = range(100, 100 + by_tier(3, 8, 60))
    scores = flight.score([flight.fly(tmp_path, seed, echo) for seed in seeds])
    assert scores.failures <= 0.05 * scores.calls
    assert scores.median_near_m <= 0.1
    assert scores.within_error >= 0.9
    assert scores.spurious <= 0.02 * scores.calls
    assert echo == "same" or scores.failures <= scores.single_peak_failures / 2


def test_the_solver_agrees_with_scipys():
    random = np.random.default_rng(1)
    receivers_m, blurs_m = random.normal(0, 5, (7, 3)), random.uniform(0.01, 0.1, 7)
    paths_m = distances(np.array([[4.0, -3, 6]]), receivers_m)[0] + random.normal(2, blurs_m)
    theirs = scipy.optimize.least_squares(
        lambda x: (distances(x[None, :3], receivers_m)[0] + x[3] - paths_m) / blurs_m,
        np.ones(4),
        method="lm",
    )
    ours = Solver(receivers_m, blurs_m, (-np.inf, np.inf), 1e3).solve(np.ones((1, 3)), paths_m, 40)
    assert ours[0] == pytest.approx(theirs.x[:3], abs=1e-3)


def test_two_receivers_give_a_bearing_from_a_delay_finer_than_a_sample(locate):
    pair_m, source_m = [(0, 0, 0), (0.5, 0, 0)], (0.25 + 25, 25 * np.sqrt(3), 0)
    (row,) = locate(pair_m, heard_at(pair_m, [(1.2, source_m)]), "--plot", "bearing.png")
    true_s = np.diff(np.linalg.norm(np.subtract(pair_m, source_m), axis=1))[0] / 343
    assert float(row["delay_2_s"]) == pytest.approx(true_s, abs=0.05 / 24_000)
    assert float(row["bearing_deg"]) == pytest.approx(60, abs=0.1)
    assert 0 < float(row["bearing_error_deg"]) < 2
    assert row["x_m"] == row["error_m"] == ""
    assert Path("bearing.png").read_bytes().startswith(b"\x89PNG")


def test_a_flat_array_owns_up_to_the_mirror_image_unless_heights_rule_it_out(locate):
    audio = heard_at(SQUARE_M, [(1.2, (4, 13, 6))])
    (row,) = locate(SQUARE_M, audio)
    assert miss_m(row, (4, 13, 6)) < 0.1
    assert float(row["error_m"]) >= 12
    (row,) = locate(SQUARE_M, audio, "--heights", 0, 40, "--sound-speed", 343)
    assert miss_m(row, (4, 13, 6)) < float(row["error_m"]) < 8


def test_three_receivers_need_a_height(locate):
    audio = heard_at(SQUARE_M[:3], [(1.2, (4, 7, 2))])
    (row,) = locate(SQUARE_M[:3], audio, "--heights", 2, 2, "--sound-speed", 343)
    assert miss_m(row, (4, 7, 2)) < float(row["error_m"]) < 0.5


def test_a_distant_caller_has_a_direction_but_a_large_error(locate):
    array_m = flight.TETRAHEDRON_M
    (row,) = locate(array_m, heard_at(array_m, [(1.2, (0, -200, 1))]))
    assert float(row["azimuth_deg"]) == pytest.approx(180, abs=0.5)
    assert float(row["error_m"]) > max(100, miss_m(row, (0, -200, 1)))


def test_two_animals_that_take_turns_have_a_track_each(locate):
    array_m = [*SQUARE_M, (10, 10, 8)]
    sources = [(1 + 0.3 * n, (n / 4, 2, 3) if n % 2 else (19, 18 - n / 4, 5)) for n in range(6)]
    rows = locate(array_m, heard_at(array_m, sources), "--plot", "tracks.svg")
    assert [row["track"] for row in rows] == ["1", "2"] * 3
    assert max(miss_m(row, at_m) for row, (_, at_m) in zip(rows, sources, strict=True)) < 0.05


def test_a_whale_is_found_though_its_clicks_come_faster_than_they_cross_the_array(locate):
    array_m = [(0, 0, -900), (500, 0, -950), (0, 500, -920), (500, 500, -980), (250, 250, -500)]
    sources = [(time_s, (150, 320 + time_s, -700)) for time_s in (1.2, 1.41, 1.66, 1.83, 2.15)]
    audio = heard_at(array_m, sources, 48_000, 1500, 4, 0.001)
    rows = locate(array_m, audio, "--water", rate_hz=48_000, config=None)
    assert [row["track"] for row in rows] == ["1"] * 5
    assert max(miss_m(row, at_m) for row, (_, at_m) in zip(rows, sources, strict=True)) < 1


@pytest.mark.parametrize("loudness", [0.5, 0.8])
def test_echoes_off_the_sea_surface_are_no_second_whale(locate, loudness):
    array_m = [(0, 0, -30), (100, 0, -35), (0, 100, -25), (100, 100, -40), (50, 50, -70)]
    sources = [(1.2 + 0.4 * n, (30 + n, 60, -20)) for n in range(5)]
    images = [(time_s, (x, y, -z)) for time_s, (x, y, z) in sources]
    direct, echo = (heard_at(array_m, each, 48_000, 1500, 4, 0.001) for each in (sources, images))
    rows = locate(array_m, direct - loudness * echo, "--water", rate_hz=48_000, config=None)
    assert len(rows) == 5
    assert max(miss_m(row, at_m) for row, (_, at_m) in zip(rows, sources, strict=True)) < 0.5


@pytest.mark.parametrize("speed_m_s", [333, 351])
def test_the_error_allows_for_a_cold_or_a_hot_night(locate, speed_m_s):
    array_m = flight.TETRAHEDRON_M
    (row,) = locate(array_m, heard_at(array_m, [(1.2, (1.5, 1.5, 2))], speed_m_s=speed_m_s))
    assert miss_m(row, (1.5, 1.5, 2)) < float(row["error_m"])


def test_roughly_surveyed_receivers_give_a_rough_position(locate):
    array_m = [*SQUARE_M, (10, 10, 8)]
    (row,) = locate(array_m, heard_at(array_m, [(1.2, (4, 13, 3))]), "--receiver-error", 3)
    assert float(row["error_m"]) > 3


def test_a_dead_receiver_is_left_out_and_unrelated_sounds_get_no_position(locate):
    array_m = [*SQUARE_M, (10, 10, 8)]
    audio = heard_at(array_m, [(1.2, (4, 13, 6))])
    audio[:, 1] = 0
    (row,) = locate(array_m, audio, "--heights", 0, 40)
    assert (row["receivers"], row["delay_2_s"]) == ("4", "")
    assert miss_m(row, (4, 13, 6)) < 0.1

    noises = np.random.default_rng(1).normal(0, 0.001, audio.shape)
    noises[30_000:31_000] *= 100
    assert not locate(array_m, noises)


def test_many_files_give_the_same_tracks_with_any_number_of_jobs(bittern, write_audio, locate):
    array_m = [(0, 0, 0), (20, 0, 0), (0, 20, 0), (20, 20, 0), (10, 10, 8)]
    audio = heard_at(array_m, [(1.2, (4, 13, 6))])
    locate(array_m, audio)
    for name in "abc":
        write_audio(f"card/{name}.wav", np.tile(audio, (3, 1)), 24_000)
    Path("card/bad.wav").write_text("not audio")
    command = "locate", "card", "--receivers", "array.csv", "-c", "c.yaml"
    rows = bittern.table(*command, "-j", 2, status=1)
    assert [int(row["track"]) for row in rows] == list(range(1, 10))
    assert bittern.table(*command, "-j", 1, status=1) == rows


def test_files_and_a_table_as_a_spreadsheet_saves_it_give_the_same_position(bittern, write_audio):
    array_m = [(0, 0, 0), (-20.5, 0, 0), (0, 20, 0), (-20, 20, 0), (-10, 10, 8)]
    audio = heard_at(array_m, [(1.2, (-4, 13, 6))])
    for number in range(5):
        write_audio(f"moth{number}/20260601_040000Z.WAV", audio[:, number], 24_000, format="WAV")
    rows = (
        f"MOTH{n}\\20260601_040000Z.wav;{x};{y};{z}\r\n".replace("20.5", "20,5")
        for n, (x, y, z) in enumerate(array_m)
    )
    Path("a.csv").write_text("\ufeffSite 3\r\n\r\nFile;X (m);Y (m);Z (m)\r\n" + "".join(rows))
    (row,) = (
        r for r in bittern.table("locate", ".", "--receivers", "a.csv") if r["receivers"] == "5"
    )
    assert miss_m(row, (-4, 13, 6)) < 0.05
    assert row["time_utc"].startswith("2026-06-01T04:00:01.2")


@pytest.mark.parametrize(
    ("files", "options", "cause"),
    [
        ({"a.wav": 8000}, [], "1 receiver"),
        ({"a.wav": 8000, "b.wav": 8000, "c.wav": 8000}, [], "Three receivers are too few"),
        ({"a.wav": 8000, "b.wav": 16_000}, [], "different sample rates"),
        ({"a_20260601_040000.wav": 8000, "b_20260601_040001.wav": 8000}, [], "different start"),
        ({"a.wav": 8000, "b.wav": 8000}, ["-c", "bats"], "nothing above 4000 Hz"),
        ({"a.wav": 8000, "b.wav": None}, [], "'b.wav' is not among"),
        ({"a.wav": 8000, "b.wav": 8000}, ["--heights", 3, 1], "--heights"),
        ({"a.wav": 8000, "b.wav": 8000}, ["--receiver-error", "nan"], "--receiver-error"),
    ],
)
def test_a_mistake_is_named(bittern, write_audio, files, options, cause):
    for name, rate_hz in files.items():
        if rate_hz:
            write_audio(name, np.zeros(100), rate_hz)
    rows = (f"{name},{x},{y},{z}\n" for name, (x, y, z) in zip(files, SQUARE_M, strict=False))
    Path("a.csv").write_text("file,x_m,y_m,z_m\n" + "".join(rows))
    assert cause in bittern.refusal("locate", ".", "--receivers", "a.csv", *options)
