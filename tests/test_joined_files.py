"""Files that follow each other are one stream, however the work is shared out."""

import json
import os
from datetime import datetime, timedelta
from pathlib import Path

import guano
import numpy as np
import pytest
import soundfile

from bittern_tools.results.choice import Choice
from bittern_tools.results.detections import chosen
from bittern_tools.results.verdicts import Verdict, store_verdict
from scenes import HIGH_HZ, LOW_HZ, RATE_HZ, scene, to_int16

SITE = """
station: {timezone: UTC}
detectors: {calls: {type: hilbert, max_duration: 5s}}
groups: {bouts: {of: calls, max_gap: 1s}}
classifiers: {tones: {model: tones.tflite, max_duration: 7s}}
triggers: [{when: {source: tones}, do: [audio: {before: 1s, after: 1s}]}]
"""
ACROSS = to_int16(scene(20, (2.1, 2.3, LOW_HZ), (9.8, 10.3, HIGH_HZ), (15.1, 15.3, LOW_HZ)))
DAWN = datetime(2024, 6, 1, 5)


@pytest.fixture
def replay(bittern):
    def run(*arguments, settings=SITE, output="out", **options):
        Path("site.yaml").write_text(settings)
        bittern("replay", *arguments, "-c", "site.yaml", "-o", output, **options)
        return bittern.table("detections", output)

    return run


@pytest.fixture
def write_card(write_audio):
    def write(folder, samples, file_s, suffix="wav"):
        length = round(file_s * RATE_HZ)
        return [
            write_audio(
                f"{folder}/{DAWN + timedelta(seconds=start / RATE_HZ):%Y%m%d_%H%M%S}.{suffix}",
                samples[start : start + length],
            )
            for start in range(0, len(samples), length)
        ]

    return write


def heard(rows, *more):
    columns = ["time_utc", "duration_s", "source", "label", *more]
    return [[row[column] for column in columns] for row in rows]


def test_a_call_across_a_join_is_found_once_with_one_clip(replay, bittern, write_card):
    write_card("whole", ACROSS, 20)
    first, second = write_card("card", ACROSS, 10)
    rows = replay("card")
    assert heard(rows, "score") == heard(replay("whole", output="one"), "score")
    assert [(r["file"], r["start_s"], r["end_s"]) for r in rows if r["label"]] == [
        (str(first), "2.000000", "2.500000"),
        (str(first), "9.500000", "10.500000"),
        (str(second), "5.000000", "5.500000"),
    ]
    np.testing.assert_array_equal(
        soundfile.read(f"out/{rows[2]['clip']}", dtype="int16")[0], ACROSS[136_000:184_000]
    )
    tags = guano.GuanoFile(f"out/{rows[-1]['clip']}")
    assert (tags["Original Filename"], float(tags["Bittern|Offset"])) == (second.name, 4)
    assert json.loads(bittern("status", "out", "--json").stdout)["listened_s"] == 20


@pytest.mark.parametrize(
    ("first", "second", "calls"),
    [
        ("a/SM_20240601_050000.wav", "a/SM_20240601_050010.wav", 1),
        ("a/20240601/20240601_235950.wav", "a/20240602/20240602_000000.wav", 1),
        ("a/5678.240601050000.wav", "a/5678.240601050010.wav", 1),
        ("a/20240601_050000.wav", "a/20240601_050011.wav", 2),
        ("a/20240601_050000_100.wav", "a/20240601_050010_400.wav", 2),
        ("a/S1_20240601_050000.wav", "a/S2_20240601_050010.wav", 2),
        ("a/20240601_050000.wav", "b/20240601_050010.wav", 2),
        ("a/1.wav", "a/2.wav", 2),
    ],
)
def test_only_one_recorders_unbroken_audio_is_joined(replay, write_audio, first, second, calls):
    write_audio(first, ACROSS[:160_000])
    write_audio(second, ACROSS[160_000:])
    assert [row["label"] for row in replay(first, second)].count("high") == calls


def test_each_file_keeps_its_own_time(replay, write_card):
    write_card("card", ACROSS, 10.5)
    assert heard(replay("card"))[-2][0] == "2024-06-01T05:00:14.500Z"


def near_seams(*calls):
    """Half an hour and a bit, with these calls about each quarter."""
    samples = to_int16(scene(1860))
    for seam_s in (900, 1800):
        tones = scene(120, *[(a + 60, b + 60, *rest) for a, b, *rest in calls], noise=0)
        samples[(seam_s - 60) * RATE_HZ :][: len(tones)] += to_int16(tones)
    return samples


@pytest.mark.parametrize(
    "calls",
    [
        [(-0.2, 0.3, LOW_HZ), (3.1, 3.3, HIGH_HZ)],
        [(0, 0.2, LOW_HZ), (-0.004, 0.1, HIGH_HZ)],
        [(0.4 * note, 0.4 * note + 0.1, LOW_HZ) for note in range(-12, 25)],
    ],
    ids=["across", "on", "a bout"],
)
def test_seams_between_stretches_do_not_show(replay, bittern, write_card, calls):
    write_card("whole", near_seams(*calls), 1860)
    write_card("card", near_seams(*calls), 60)
    whole, rows = replay("whole", output="one"), replay("card", "--jobs", 2)
    assert heard(rows, "interval_s") == heard(whole, "interval_s")
    assert all(0 <= float(row["start_s"]) < 60 for row in rows)
    assert all(row["clip"] for row in rows if row["label"])

    def totals(folder):
        status = json.loads(bittern("status", folder, "--json").stdout)
        bouts = bittern.table("detections", folder, "--groups")
        counts = [status[key] for key in ("listened_s", "detections", "windows")]
        return counts, [(bout["time_utc"], bout["calls"]) for bout in bouts]

    assert totals("out") == totals("one")


@pytest.mark.parametrize("cooldown", ["0s", "1s"])
@pytest.mark.parametrize(
    ("rule", "firings"),
    [
        ("when: {label: high, unless: {label: low, within: 60s}}", 0),
        ("when: {label: high, unless: {label: low, within: 40s}}", 2),
        ("when: {label: high, unless: {source: bouts, within: 60s}}", 0),
        ("when: {label: low}, confirm: {label: high, within: 60s}", 2),
        ("when: {label: low}, confirm: {label: high, within: 40s}", 0),
    ],
)
def test_unless_and_confirm_look_across_a_seam(
    replay, bittern, write_card, rule, firings, cooldown
):
    seam = near_seams((-27.9, -27.8, LOW_HZ), (-27.7, -27.6, LOW_HZ), (24.1, 24.3, HIGH_HZ))
    write_card("card", seam, 60)
    triggers = f"triggers: [{{{rule}, cooldown: {cooldown}, do: [audio]}}]"
    rows = replay("card", settings=SITE.partition("triggers")[0] + triggers)
    assert [row["label"] for row in rows if row["label"]] == ["low", "high"] * 2
    assert len(bittern.table("actions", "out")) == firings


def test_a_bout_that_is_shared_by_two_stretches_is_confirmed_as_in_one_file(
    replay, bittern, write_card
):
    notes = [(0.4 * note, 0.4 * note + 0.1, LOW_HZ) for note in range(-10, 100)]
    samples = near_seams(*notes, (31, 31.2, HIGH_HZ))
    write_card("whole", samples, 1860)
    write_card("card", samples, 60)
    settings = """
    detectors:
      low: {type: hilbert, band_hz: [800, 1200], threshold_db: 18}
      high: {type: hilbert, band_hz: [3700, 4300], threshold_db: 18}
    groups: {bouts: {of: low}}
    triggers: [{when: {source: low}, confirm: {source: high, within: 10s}, do: [audio]}]
    """
    rows = replay("card", settings=settings)
    assert len(rows) == len(replay("whole", settings=settings, output="one")) == 222
    assert len(bittern.table("actions", "out")) == len(bittern.table("actions", "one")) > 40


def test_a_chorus_that_outlasts_the_margins_is_covered_once(replay, write_card):
    notes = [(0.4 * note, 0.4 * note + 0.1, LOW_HZ) for note in range(-140, 140)]
    write_card("card", near_seams(*notes), 60)
    rows = replay("card")
    assert sum(not row["label"] for row in rows) == 2 * len(notes)
    assert sum(float(row["duration_s"]) for row in rows if row["label"]) == pytest.approx(224)


def test_jobs_and_later_files_change_neither_rows_nor_their_ids(replay, write_card):
    settings = SITE.replace("source: tones}", "source: tones}, cooldown: 1000s")
    files = write_card("card", near_seams((-0.2, 0.3, LOW_HZ), (9.1, 9.3, LOW_HZ)), 60)
    rows = replay("card", "--jobs", 1, settings=settings)
    assert len({row["clip"] for row in rows} - {""}) == 1
    for count in (15, 20, 31):
        grown = replay(*files[:count], "--jobs", 2, settings=settings, output="grown")
    assert grown == rows


@pytest.mark.parametrize("minute", [14, 15])
def test_replaying_one_file_at_a_seam_neither_doubles_nor_loses_a_call(replay, write_card, minute):
    notes = [(0.4 * note + 0.1, 0.4 * note + 0.2, LOW_HZ) for note in range(-6, 12)]
    files = write_card("card", near_seams(*notes)[: 1020 * RATE_HZ], 60)
    rows = replay("card")
    assert replay(files[minute]) == rows
    other = replay(files[minute], settings=SITE.replace("after: 1s", "after: 2s"))
    assert [sum(not row["label"] for row in each) for each in (rows, other)] == [18, 18]
    assert replay("card") == rows


def test_verdicts_outlast_other_settings_and_earlier_files(replay, write_card):
    files = write_card("card", np.tile(ACROSS, 3)[777:], 20)
    replay(*files[1:])
    for found in list(chosen(Path("out"), Choice())):
        store_verdict(Path("out"), found.subject, Verdict(found.subject, "wrong", ""))
    rows = replay("card", settings=SITE.replace("hilbert,", "hilbert, threshold_db: 14,"))
    assert {(row["file"] == str(files[0]), row["verdict"]) for row in rows} == {
        (True, ""),
        (False, "wrong"),
    }


def test_a_damaged_file_leaves_the_times_after_it_right(replay, bittern, write_card):
    files = write_card("card", np.tile(ACROSS[:80_000], 3), 5, "flac")
    os.truncate(files[1], 20_000)
    found = [row["time_utc"][17:] for row in replay("card", status=1) if row["label"]]
    assert found == ["02.000Z", "12.000Z"]
    assert 3 < json.loads(bittern("status", "out", "--json").stdout)["gap_s"]["damaged"] < 5
