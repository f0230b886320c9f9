"""Clocks, GPS, halting and batteries. Nothing here sets this machine's clock or halts it."""

import os
import pty
import sys
import time
from contextlib import closing
from datetime import UTC, datetime
from functools import reduce
from operator import xor
from pathlib import Path
from types import SimpleNamespace

import pytest
from hypothesis import given
from hypothesis import strategies as st

from bittern.config import Battery, Power
from bittern.sources.gps import Fix, Gps, parse_fix
from bittern.system.clock import SystemClock
from bittern.system.power import BatteryGauge, PowerError, PowerSwitch, read_volts
from bittern_tools.benchmark.live import resources
from bittern_tools.field.check import Checks
from bittern_tools.field.clock import set_clock
from rigs import CALLS, calls_at, wait_for
from scenes import RATE_HZ, setup_from

DAY_S = 86_400
HOURLY = "schedule: [{listen: 1min, every: 1h}]\n"


def times(field):
    return [(row.time_utc[5:19], row.clock) for row in field.detections()]


def step(field, by_s, vouched_by):
    field.clock.boot_time_s += by_s
    field.clock.vouched_by = vouched_by


def test_a_station_listens_only_in_its_windows_and_closes_its_microphone_between(field):
    field.run(
        CALLS + "schedule: [{listen: 20s, every: 2min}]", 250, calls_at(10, 60, 119, 120.5, 245)
    )
    assert field.effort() == [
        (0, None),
        (20, "schedule"),
        (120, None),
        (140, "schedule"),
        (240, None),
    ]
    assert field.starts_s() == [10, 120.5, 245]
    assert field.opened_at_s == pytest.approx([0, 115, 235], abs=0.1)
    assert field.status().gaps == 0


def test_a_slow_clock_records_at_once_and_is_corrected_when_it_steps(field):
    step(field, -3 * DAY_S + 600, None)
    seen = []
    field.at(90, lambda: seen.append(wait_for(lambda: times(field))))
    field.at(100, lambda: step(field, 3 * DAY_S - 600, "network"))
    field.at(3700, lambda: step(field, -3600, "network"))
    field.run(CALLS + HOURLY, 7300, calls_at(70, 200, 3630, 7230))

    assert seen == [[("05-29T12:11:10", "untrusted")]]
    assert times(field) == [
        ("06-01T11:01:10", "corrected"),
        ("06-01T12:00:30", "corrected"),
        ("06-01T13:00:30", "trusted"),
    ]
    assert len({row.clip for row in field.detections()}) == 3
    assert [gap for _, gap in field.effort()].count(None) == 3
    assert "moved by +258600.0 s" in field.notices()
    assert "moved by -3600.0 s" in field.notices()
    field.assert_whole()


def test_small_steps_are_logged_and_redate_nothing(field):
    for minute in range(1, 20):
        field.at(60 * minute, lambda: step(field, 2, "network"))
    field.run(CALLS, 1210, calls_at(10.5, 1200.5))
    assert times(field) == [("06-01T12:00:10", "trusted"), ("06-01T12:20:38", "trusted")]


def test_the_time_between_runs_is_accounted_for(field):
    field.run(CALLS, 10)
    field.clock.now_s += 21 * DAY_S
    field.run(CALLS, 10)
    assert field.status().gap_s == {"stopped": pytest.approx(21 * DAY_S, abs=2)}


def test_a_card_far_from_its_stated_rate_is_a_problem(field):
    field.card_rate_hz = RATE_HZ / 4
    field.run(CALLS, 100)
    assert "gives about 4000 Hz, not 16000 Hz" in field.notices()
    assert not Checks(setup_from(CALLS), field.board(), Path("out")).run()


def test_times_are_corrected_afterwards_for_every_run_of_a_boot(field, bittern):
    field.clock.vouched_by = None
    field.run(CALLS, 10, calls_at(5))
    field.run(CALLS, 10, calls_at(17))
    assert field.status().untrusted_runs == 2
    assert bittern("clock", "correct", "out").stdout.count("untrusted") == 2
    assert "with its zone" in bittern.refusal(
        "clock", "correct", "out", "--run", 1, "--started", "2027-06-04 09:00"
    )
    bittern("clock", "correct", "out", "--run", 1, "--started", "2027-06-04 09:00+02:00")
    assert times(field) == [("06-04T07:00:05", "corrected"), ("06-04T07:00:17", "corrected")]


@pytest.mark.parametrize("parts_per_million", [-500, 500])
def test_a_sound_cards_drift_is_followed(field, parts_per_million):
    field.card_rate_hz = RATE_HZ * (1 + parts_per_million / 1e6)
    field.run(CALLS, 2010, calls_at(2000.5, length_s=0.1))
    (call,) = field.detections()
    assert abs(float(call.start_s) - 2000.5) > 0.9
    late_s = datetime.fromisoformat(call.time_utc).timestamp() - field.clock.boot_time_s - 2000.5
    assert abs(late_s) < 0.12
    assert 10 <= len(field.query("SELECT 1 FROM clock_anchors WHERE cause = 'drift'")) <= 20


def test_a_gps_gives_the_time_and_the_place_for_the_sun(field):
    field.clock.vouched_by = None
    field.gps = SimpleNamespace(fix=None, bad_lines=0, problem=None)
    field.at(30, lambda: setattr(field.gps, "fix", Fix(field.clock.boot_time_s + 100, 43.6, 5.6)))
    field.run(
        CALLS + "clock: {gps: /dev/gps}\nschedule: [{from: sunset, to: sunrise}]",
        60,
        calls_at(10, 50),
    )
    assert times(field) == [("06-01T12:01:50", "corrected")]
    assert [gap for _, gap in field.effort()] == [None, "schedule"]
    assert "43.60000, 5.60000" in field.notices()


def nmea(body):
    return f"${body}*{reduce(xor, body.encode(), 0):02X}\r\n".encode()


def rmc(clock="120000.00", day="010627", status="A", mode="A"):
    return nmea(f"GNRMC,{clock},{status},4404.13993,N,12118.86023,W,0.1,,{day},,,{mode}")


def test_only_real_fixes_count():
    noon_s = datetime(2027, 6, 1, 12, tzinfo=UTC).timestamp()
    assert parse_fix(b"\xff" + rmc(), 10) == pytest.approx(
        (noon_s - 10, 44.068999, -121.314337), abs=1e-6, rel=0
    )
    assert parse_fix(rmc(day="161007"), 10) == parse_fix(rmc(), 10)  # 1024 weeks before
    for line in (
        rmc(status="V"),
        rmc(mode="S"),
        nmea("GPTXT,01,01,02,hello"),
        nmea("PUBX"),
        rmc(day="060180"),
    ):
        assert parse_fix(line, 10) is None
    for line in (
        rmc().replace(b"4404", b"4405"),
        rmc()[:40],
        rmc(clock=""),
        rmc(day="320127"),
        b"\xfe\x80",
    ):
        with pytest.raises(ValueError):  # noqa: PT011
            parse_fix(line, 10)


@given(st.integers(0, 12), st.text("0123456789.-NSEWAVeinf", max_size=12), st.booleans())
def test_no_field_of_a_sentence_can_stop_the_reader(place, text, cut):
    fields = rmc().decode()[1:].partition("*")[0].split(",")
    fields[place : None if cut else place + 1] = [text]
    try:
        fix = parse_fix(nmea(",".join(fields)), 0)
    except ValueError:
        fix = None
    assert fix is None or (abs(fix.latitude) <= 90 and abs(fix.longitude) <= 180)


def test_a_serial_gps_is_read_through_garbage_and_after_a_late_start(desk):
    ours, theirs = pty.openpty()
    with closing(Gps("gps", 9600, lambda: 0)) as gps:
        wait_for(lambda: gps.problem)
        Path("gps").symlink_to(os.ttyname(theirs))
        wait_for(lambda: not gps.problem)
        os.write(
            ours, b"\x00\xff junk\r\n" + b"x" * 300 + b"\r\n" + rmc("235959.00") + rmc() + rmc()
        )
        wait_for(lambda: gps.bad_lines >= 2)
        time.sleep(0.2)
        assert gps.fix is None
        os.write(ours, rmc())
        assert (
            wait_for(lambda: gps.fix).booted_s == datetime(2027, 6, 1, 12, tzinfo=UTC).timestamp()
        )
    os.close(ours)
    os.close(theirs)


class HarmlessClock(SystemClock):
    offset_s = 0

    def booted_s(self):
        return 1.9e9 + self.offset_s

    def is_synchronised(self):
        return False

    def step(self, time_s):
        self.offset_s = time_s - self.uptime_s() - 1.9e9


def test_what_vouches_for_a_clock(desk, capsys):
    clock = HarmlessClock(desk, desk / "rtc")
    assert clock.voucher() is None
    set_clock(clock, "2027-04-01T06:30:00+02:00")
    assert "2027-04-01T04:30:00Z, vouched for by: hand" in capsys.readouterr().out
    clock.offset_s += 10
    assert clock.voucher() is None

    Path("rtc").mkdir()
    for rtc_s, voucher in [(1000, None), (clock.booted_s() + clock.uptime_s(), "rtc")]:
        Path("rtc/since_epoch").write_text(f"{rtc_s:.0f}\n")
        assert clock.voucher() == voucher
    clock.step(1000)
    Path("rtc/since_epoch").write_text("1000\n")
    assert clock.voucher() is None


@pytest.fixture
def rtc(desk):
    Path("rtc").mkdir()
    Path("rtc/since_epoch").write_text("5000\n")
    Path("rtc/name").write_text("rpi-rtc soc:rpi_rtc\n")
    Path("rtc/wakealarm").touch()
    return Path("rtc/wakealarm")


def test_it_halts_after_the_grace_period_with_the_alarm_set_and_everything_saved(field, rtc):
    field.run(CALLS + HOURLY + "power: {halt: yes}", 1000, calls_at(59.5))
    assert Path("halted").exists()
    assert 300 <= field.clock.now_s <= 305
    assert int(rtc.read_text()) - 5000 + field.clock.now_s == pytest.approx(3600 - 90, abs=1)
    assert "Halting for 5" in field.notices()
    assert sorted(path.name for path in field.folder.glob("log*")) == ["log.sqlite"]
    field.assert_whole()


@pytest.mark.parametrize(
    "hindrance", ["not asked", "untrusted", "short rest", "no alarm", "useless alarm", "alarm lost"]
)
def test_it_stays_awake_unless_it_is_asked_and_sure_to_wake(field, rtc, hindrance):
    settings = CALLS + HOURLY + "power: {halt: yes}"
    if hindrance == "not asked":
        settings = CALLS + HOURLY
    elif hindrance == "untrusted":
        field.clock.vouched_by = None
    elif hindrance == "short rest":
        settings = settings.replace("every: 1h", "every: 7min")
    elif hindrance == "no alarm":
        Path("rtc").rename("elsewhere")
    elif hindrance == "useless alarm":
        Path("rtc/name").write_text("rtc-ds1307 1-0068\n")
    else:
        rtc.unlink()
        rtc.symlink_to(os.devnull)
    field.run(settings, 700)
    assert not Path("halted").exists()
    assert field.clock.now_s >= 700
    assert ("Staying awake" in field.notices()) == ("alarm" in hindrance)


@pytest.mark.parametrize("status", [0, 1])
def test_a_power_boards_command_is_told_when_to_wake(field, status):
    script = f'echo "$BITTERN_WAKE_UTC $BITTERN_WAKE_IN_S" > told; exit {status}'
    field.switch = PowerSwitch(
        Power(wake_command=("sh", "-c", script)), Path("rtc"), ["touch", "halted"]
    )
    field.run(CALLS + HOURLY + "power: {halt: yes}", 400)
    wake_utc, delay_s = Path("told").read_text().split()
    assert (wake_utc, 3205 <= int(delay_s) <= 3210) == ("2027-06-01T12:58:30Z", True)
    assert Path("halted").exists() == (status == 0)


@pytest.mark.parametrize("halt", ["no", "yes"])
def test_a_low_battery_stops_it_cleanly_but_a_dip_does_not(field, rtc, halt):
    field.battery = SimpleNamespace(volts=12.6, problem=None)
    for uptime_s, volts in [
        (10, 11),
        (25, 12),
        (50, None),
        (100, 11.4),
        (200, None),
        (250, 11.4),
        (400, 11.8),
        (500, 12.5),
    ]:
        field.at(uptime_s, lambda volts=volts: setattr(field.battery, "volts", volts))
    field.run(
        CALLS + f"power: {{halt: {halt}, battery: {{file: volts, low_v: 11.5}}}}",
        520,
        calls_at(128),
    )
    expected = [(0, None), (130, "low_battery"), *([(500, None)] if halt == "no" else [])]
    assert [gap for _, gap in field.effort()] == [gap for _, gap in expected]
    assert [s for s, _ in field.effort()] == pytest.approx([s for s, _ in expected], abs=7)
    assert Path("halted").exists() == (halt == "yes")
    assert rtc.read_text() == ("8600" if halt == "yes" else "")
    if halt == "yes":
        field.battery.volts, listened_s = 11.8, field.status().listened_s
        field.run(CALLS + "power: {battery: {file: volts, low_v: 11.5}}", 60)
        assert field.status().listened_s == listened_s
    field.assert_whole()


def test_a_battery_is_read_from_a_file_or_a_command(desk):
    Path("volts").write_text("12400000\n")
    assert read_volts(Battery(low_v=11, file="volts", scale=1e-6)) == pytest.approx(12.4)
    assert read_volts(Battery(low_v=11, command=("echo", "12.4 V"))) == 12.4
    for command in [("echo", "0"), ("echo", "nan"), ("echo",), ("false",), ("no-such-program",)]:
        with pytest.raises(PowerError):
            read_volts(Battery(low_v=11, command=command))


def test_a_chatty_failing_command_leaves_nothing_behind(desk):
    script = "import sys; print('x' * 100000); open('runs', 'a').write('.'); sys.exit(1)"
    before = resources(os.getpid())
    with closing(
        BatteryGauge(Battery(low_v=11, command=(sys.executable, "-Sc", script)), 0)
    ) as gauge:
        wait_for(lambda: Path("runs").exists() and Path("runs").stat().st_size > 20)
        assert "status 1" in gauge.problem
    wait_for(lambda: resources(os.getpid()).open_files <= before.open_files)
    wait_for(lambda: resources(os.getpid()).threads <= before.threads)
    assert resources(os.getpid()).children == before.children


@pytest.mark.parametrize(
    ("settings", "vouched_by", "failure"),
    [
        (CALLS, None, None),
        (CALLS + HOURLY, "rtc", None),
        (CALLS + HOURLY, None, "clock"),
        ("audio: {sample_rate_hz: 16000}", "rtc", "analysis"),
        (CALLS + "schedule: [{dates: [2026-01-01, 2026-02-01]}]", "rtc", "schedule"),
        (CALLS + "storage: {reserve: 999TB}", "rtc", "card"),
        (CALLS + "power: {battery: {command: [echo, '11'], low_v: 11.5}}", "rtc", "battery"),
        (CALLS + HOURLY + "power: {halt: yes}", "rtc", "wake"),
    ],
)
def test_check_names_what_is_not_ready(field, capsys, settings, vouched_by, failure):
    field.clock.vouched_by = vouched_by
    assert Checks(setup_from(settings), field.board(), Path("out")).run() == (failure is None)
    failed = [
        line.split()[1] for line in capsys.readouterr().out.splitlines() if line.startswith("FAIL")
    ]
    assert failed == [failure] * bool(failure)


def test_status_goes_by_samples_and_not_by_a_live_process(field):
    def freeze():
        seen.append(field.status().state)
        field.clock.now_s += 10
        seen.append(field.status().state)

    seen = []
    field.at(5, freeze)
    field.run(CALLS, 6)
    assert [*seen, field.status().state] == ["listening", "not_responding", "stopped"]
