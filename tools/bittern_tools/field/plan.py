"""`bittern plan`: when a station will listen, and what card and battery that takes."""

from datetime import UTC, date, datetime
from itertools import pairwise

from bittern.config import SCHEDULE, Power, Settings, VideoAction
from bittern.core.schedule import Schedule, Span
from bittern.core.sun import DAY_S
from bittern.errors import BitternError
from bittern.utc import utc_text
from bittern_tools.console import count, duration, say, write_csv, write_table

_WINDOWS_SHOWN = 20
_MOST_WINDOWS = 1_000_000


def _windows(settings: Settings, first_day: date, days: int) -> tuple[Schedule, list[Span]]:
    schedule = Schedule(settings)
    if settings.schedule and not schedule.applies:
        raise BitternError("To plan by the sun, give the station's latitude and longitude.")
    if (
        days * sum(DAY_S / (window.every_s or DAY_S) for window in settings.schedule)
        > _MOST_WINDOWS
    ):
        raise BitternError(f"That could be over {_MOST_WINDOWS:,} windows; plan fewer days.")
    return schedule, schedule.windows(first_day, days)


def write_windows(settings: Settings, first_day: date, days: int) -> None:
    _, windows = _windows(settings, first_day, days)
    rows = ([utc_text(datetime.fromtimestamp(s, UTC), "seconds") for s in span] for span in windows)
    write_csv(("start_utc", "end_utc"), rows)


def watt_hours(power: Power, windows: list[Span], days: int) -> float:
    listening_s = sum(end_s - start_s for start_s, end_s in windows)
    resting_s = max(0, days * DAY_S - listening_s)
    rests_s = [later[0] - earlier[1] for earlier, later in pairwise(windows)]
    lengths_s = [end_s - start_s for start_s, end_s in windows] or [0]
    halted_s = 0.0
    # The time before the first window and after the last count as one rest.
    for rest_s, listened_s in zip([*rests_s, resting_s - sum(rests_s)], lengths_s, strict=True):
        grace_left_s = max(0, power.grace_s - power.wake_early_s - listened_s)
        off_s = rest_s - grace_left_s - power.wake_early_s
        if power.halt and off_s >= power.shortest_halt_s:
            halted_s += off_s - off_s // DAY_S * power.grace_s  # It wakes at least daily.
    joules = listening_s * power.listening_w + halted_s * power.halted_w
    return (joules + (resting_s - halted_s) * power.idle_w) / 3600


def kept_bytes(settings: Settings, listening_s: float, days: int, card_bits: int = 16) -> float:
    """If every trigger kept all the audio, uncompressed, and all the video."""
    audio = settings.audio
    bits = sum(
        rule.audio.bits or audio.bits or card_bits for rule in settings.triggers if rule.audio
    )
    videos = sum(bool(rule.action(VideoAction)) for rule in settings.triggers)
    bitrate = audio.sample_rate_hz * audio.channels * bits + videos * settings.camera.bitrate
    total_bytes = listening_s * bitrate / 8
    return min(total_bytes, days * (settings.storage.daily_budget_bytes or total_bytes))


def show_plan(settings: Settings, first_day: date, days: int) -> None:
    schedule, windows = _windows(settings, first_day, days)
    listening_s, power = sum(end_s - start_s for start_s, end_s in windows), settings.power
    say(f"{count(len(windows), 'window')} in {count(days, 'day')}, in {schedule.zone} time:")
    rows = [
        (
            *(f"{datetime.fromtimestamp(s, schedule.zone):%Y-%m-%d %H:%M:%S}" for s in span),
            duration(span[1] - span[0]),
        )
        for span in windows[:_WINDOWS_SHOWN]
    ]
    write_table(rows)
    if windows[_WINDOWS_SHOWN:]:
        say(f"  and {len(windows) - _WINDOWS_SHOWN:,} more; --format csv lists them all.")

    clips = [(rule.when.source, rule.audio.format) for rule in settings.triggers if rule.audio]
    exact = all(clip == (SCHEDULE, "wav") for clip in clips) and not settings.uses_camera
    gigabytes, energy_wh = (
        kept_bytes(settings, listening_s, days) / 1e9,
        watt_hours(power, windows, days),
    )
    bound = "" if exact else " at most, if all of it were kept uncompressed"
    if not settings.audio.bits and any(
        rule.audio and not rule.audio.bits for rule in settings.triggers
    ):
        bound += ", from a 16-bit microphone (set 'bits' for another)"
    draws = f"{power.listening_w:g} W listening, {power.idle_w:g} W idle"
    draws += f", {power.halted_w:g} W halted" if power.halt else ""
    say(f"Listening: {listening_s / 3600:,.1f} h")
    say(f"Audio:     {gigabytes:,.2f} GB{bound}{', with its video' * settings.uses_camera}")
    say(f"Energy:    {energy_wh:,.1f} Wh, or {energy_wh / days:,.1f} Wh a day")
    say(f"           at {draws}; measure yours, and set them under 'power'.")
