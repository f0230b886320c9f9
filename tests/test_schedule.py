"""Windows by the clock and by the sun, `bittern plan`, and replay under a schedule."""

import os
from datetime import UTC, date, datetime, timedelta
from itertools import pairwise
from pathlib import Path
from zoneinfo import ZoneInfo

import astral.sun
import numpy as np
import pytest
import soundfile
from hypothesis import given
from hypothesis import strategies as st

from bittern.config import parse_settings
from bittern.core.schedule import Schedule
from bittern.errors import BitternError
from bittern.events import ClockAnchor, Effort
from rigs import Records
from scenes import RATE_HZ, hear, only, scene, setup_from, spans_s, to_int16

HOUR_S = 3600


def schedule(windows, zone="Europe/London", latitude=51.5, longitude=0):
    station = f"{{timezone: {zone}, latitude: {latitude}, longitude: {longitude}}}"
    return Schedule(parse_settings(f"station: {station}\nschedule: [{windows}]"))


def in_utc(windows):
    return [tuple(f"{datetime.fromtimestamp(s, UTC):%d %H:%M}" for s in span) for span in windows]


@pytest.mark.parametrize(
    ("windows", "expected"),
    [
        ("{from: 20:00, to: 2am}", [("05 20:00", "06 02:00")]),
        ("{from: 5h30, to: Noon}, {from: 11:00, to: 13:00}", [("05 05:30", "05 13:00")]),
        ("{from: 06:00, to: 06:00}", [("05 06:00", "06 06:00")]),
        (
            "{from: 23:30, to: 00:20, listen: 10min, every: 45min}",
            [("05 23:30", "05 23:40"), ("06 00:15", "06 00:20")],
        ),
        ("{listen: 1h, every: 12h}", [("05 00:00", "05 01:00"), ("05 12:00", "05 13:00")]),
        ("{from: 22:00, to: 01:00, dates: [2027-01-01, 2027/1/5]}", [("05 22:00", "06 01:00")]),
        ("{dates: [2027-01-06, 2027-03-01]}", []),
        # The winter sun rises at 08:05, and closes these rather than stretching them to tomorrow.
        ("{from: sunrise, to: 06:00}, {from: 19:00, to: sunset}", []),
        ("{from: Sunset + 1h30min, to: 02:00}", [("05 17:35", "06 02:00")]),
    ],
)
def test_windows(windows, expected):
    assert in_utc(schedule(windows).windows(date(2027, 1, 5), 1)) == expected


@pytest.mark.parametrize(
    ("zone", "latitude", "longitude"),
    [
        ("Europe/Paris", 43.12, 6.13),
        ("Asia/Dhaka", 23.8, 90.4),
        ("America/Los_Angeles", 37.8, -122.4),
        ("Pacific/Kiritimati", 1.87, -157.4),
        ("Pacific/Apia", -13.8, -171.8),
    ],
)
def test_the_suns_times_match_astrals_own(zone, latitude, longitude):
    windows = schedule("{from: sunrise, to: dusk}", zone, latitude, longitude).windows(
        date(2027, 1, 1), 365
    )
    assert len(windows) == 365
    observer = astral.Observer(latitude, longitude)
    for number, (start_s, end_s) in enumerate(windows):
        day = date(2027, 1, 1) + timedelta(days=number)
        assert datetime.fromtimestamp(start_s, ZoneInfo(zone)).date() == day
        if number % 30 == 15:
            assert start_s == pytest.approx(
                astral.sun.sunrise(observer, day, zone).timestamp(), abs=90
            )
            assert end_s == pytest.approx(
                astral.sun.dusk(observer, day, tzinfo=zone).timestamp(), abs=90
            )


@pytest.mark.parametrize("host_zone", ["UTC", "Pacific/Auckland"])
def test_a_slot_in_a_missing_or_doubled_hour_comes_once(bittern, host_zone):
    Path("a.yaml").write_text(
        "station: {timezone: Europe/London}\nschedule: [{from: 01:30, to: 01:40}]"
    )

    def slots(day):
        arguments = ("plan", "-c", "a.yaml", "--from", day, "--days", 3, "--format", "csv")
        rows = bittern.table(*arguments, env=os.environ | {"TZ": host_zone})
        return [(row["start_utc"], row["end_utc"][11:16]) for row in rows]

    assert slots("2026-03-28") == [
        ("2026-03-28T01:30:00Z", "01:40"),
        ("2026-03-29T01:30:00Z", "01:40"),
        ("2026-03-30T00:30:00Z", "00:40"),
    ]
    assert slots("2026-10-24") == [
        ("2026-10-24T00:30:00Z", "00:40"),
        ("2026-10-25T00:30:00Z", "00:40"),
        ("2026-10-26T01:30:00Z", "01:40"),
    ]


def test_a_window_that_starts_in_the_missing_hour_keeps_its_length():
    assert in_utc(schedule("{from: 01:30, to: 02:00}").windows(date(2026, 3, 29), 1)) == [
        ("29 01:30", "29 02:00")
    ]


@pytest.mark.parametrize(
    ("latitude", "dark_day", "light_day"),
    [
        (62, None, None),
        (69.65, (12, 20), (6, 20)),
        (78.2, (12, 20), (6, 20)),
        (-77.8, (6, 20), (12, 20)),
    ],
)
def test_every_night_of_a_polar_year_is_listened_to(latitude, dark_day, light_day):
    nights = schedule("{from: sunset, to: sunrise}", "UTC+1", latitude, 15)
    windows = nights.windows(date(2027, 1, 1), 365)
    assert all(0 < later[0] - earlier[1] < 24 * HOUR_S for earlier, later in pairwise(windows))
    if dark_day:
        ((start_s, end_s),) = nights.windows(date(2027, *dark_day), 3)
        assert end_s - start_s == pytest.approx(72 * HOUR_S, abs=400)
        ((start_s, end_s),) = nights.windows(date(2027, *light_day), 1)
        assert end_s - start_s == 2 * HOUR_S
        assert (start_s + HOUR_S) % (24 * HOUR_S) == pytest.approx(23 * HOUR_S, abs=600)
    else:
        assert len(windows) == 365


MIXED = "{from: sunset-1h, to: sunrise+1h, listen: 50min, every: 1h}, {from: 11:00, to: 12:00}"


@given(
    latitude=st.integers(-89, 89),
    longitude=st.integers(-180, 180),
    time_s=st.integers(1_800_000_000, 1_830_000_000),
)
def test_what_a_station_does_is_what_the_plan_says(latitude, longitude, time_s):
    mixed = schedule(MIXED, "America/Santiago", latitude, longitude)
    planned = mixed.windows(datetime.fromtimestamp(time_s, UTC).date() - timedelta(days=5), 11)
    listening, until_s = mixed.state_at(time_s)
    assert until_s > time_s
    for moment_s in (time_s, (time_s + until_s) / 2, until_s - 0.5):
        assert any(start_s <= moment_s < end_s for start_s, end_s in planned) == listening


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("schedule: [{from: sunrise, to: sunset}]", "latitude and longitude"),
        ("schedule: [{from: 05:00, to: 06:00}]", "needs a timezone"),
        ("schedule: [{from: 25:00, to: 06:00}]", "not a time such as"),
        ("schedule: [{from: dusk, to: sunset}]", "never opens"),
        ("schedule: [{from: 05:00}]", "both 'from' and 'to'"),
        ("schedule: [{listen: 2h, every: 1h}]", "longer than 'every'"),
        ("schedule: [{dates: [01/02/2027, 01/03/2027]}]", "year first"),
        ("power: {halt: yes}", "needs a schedule"),
        ("audio: {device: 'hw:1,0'}", "can change at any boot"),
        ("storage: {daily_budget: 2}", "with a unit"),
    ],
)
def test_mistakes(text, message):
    with pytest.raises(BitternError, match=message):
        setup_from(text)


def test_plan_adds_up_gigabytes_and_watt_hours(bittern):
    Path("a.yaml").write_text(
        "station: {timezone: UTC}\nschedule: [{from: 04:00, to: 08:00}]\n"
        "power: {halt: yes, wake_early: 6min, listening_w: 2, idle_w: 1, halted_w: 0.1}"
    )
    shown = bittern("plan", "-c", "a.yaml", "--from", "2027-04-01", "--days", 100).stdout
    assert "400.0 h" in shown
    assert f"{400 * 3600 * 48_000 * 2 / 1e9:.2f} GB, from a 16-bit" in shown
    assert f"{100 * (4 * 2 + 0.1 * 1 + 19.9 * 0.1):,.1f} Wh" in shown


DUTY = "schedule: [{listen: 3s, every: 10s}]\n"


@given(cuts=st.lists(st.integers(1, 400_000), max_size=20))
def test_the_core_listens_to_the_sample_however_it_is_fed(cuts):
    samples = scene(25, (1, 1.2, 3000), (4, 4.2, 3000), (9.5, 9.7, 3000))
    anchor = ClockAnchor(0, datetime(2027, 1, 1, 0, 0, 1, 500_000, tzinfo=UTC))
    blocks = filter(len, np.split(samples, sorted(cuts)))
    events = hear(DUTY + "detectors: {calls: {type: hilbert}}", anchor, *blocks)
    np.testing.assert_allclose(spans_s(events), [[1, 1.2], [9.5, 9.7]], atol=0.005)
    listened = [
        (span.start / RATE_HZ, span.end / RATE_HZ) for span in only(Effort, events) if not span.gap
    ]
    assert listened == [(0, 1.5), (8.5, 11.5), (18.5, 21.5)]


def test_replay_with_a_schedule_alone_keeps_its_windows(bittern, write_audio):
    samples = to_int16(scene(20))
    write_audio("card/20270101_000005Z.wav", samples)
    write_audio("card/undated.wav", samples)
    Path("a.yaml").write_text(DUTY)
    assert "schedule is ignored" in bittern("replay", "card", "-c", "a.yaml", "-o", "out").stderr
    clips = [
        soundfile.read(f"out/{path}", dtype="int16")[0]
        for (path,) in Records("out").query("SELECT path FROM clips")
    ]
    for clip, (start_s, end_s) in zip(clips, [(5, 8), (15, 18), (0, 20)], strict=True):
        np.testing.assert_array_equal(clip, samples[start_s * RATE_HZ : end_s * RATE_HZ])
