"""The live station's start, memory and CPU, and a simulated month of it."""

import os
import subprocess
import sys
import threading
import time
from contextlib import closing
from datetime import UTC, datetime
from itertools import cycle
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import NamedTuple

import numpy as np

from bittern.config import parse_settings, preset_text
from bittern.core.sun import DAY_S
from bittern.errors import BitternError
from bittern.events import Samples
from bittern.recorder import record
from bittern.setup import Setup
from bittern.sources.device import MicrophoneError
from bittern.sources.live import Board
from bittern.system.power import PowerSwitch
from bittern_tools.benchmark.alsa_file import PERIODS_PER_S, PacedPipe, alsa_config
from bittern_tools.benchmark.simulation import SimulatedClock, SimulatedMicrophone
from bittern_tools.console import count, duration, say, write_table
from bittern_tools.demo import make_scene
from bittern_tools.field.status import read_status

_RATE_HZ = 48_000
_SEASON = """
station: {name: month, latitude: 43.6, longitude: 5.6, timezone: Europe/Paris}
schedule:
  - {from: sunrise-1h, to: sunrise+3h}
  - {from: "20:00", to: "02:00", listen: 1min, every: 15min}
detectors: {calls: {type: energy, band_hz: [1500, 12000]}}
classifiers: {birds: {model: provence, gate: calls}}
# A camera that chatters and gives no picture, and a modem that is not there.
camera: {ffmpeg_input: [-v, trace, -re, -f, lavfi, -i, color, -vf, select=0]}
links: {radio: {type: lorawan, port: /dev/null, outbox: 500, heartbeat: 1h}}
triggers: [{when: {source: birds}, do: [audio, video, send: radio]}]
storage: {daily_budget: 20MB}
"""


class Resources(NamedTuple):
    resident_mb: float
    peak_mb: float
    threads: int
    open_files: int
    children: int
    cpu_s: float


def resources(pid: int) -> Resources:
    process = Path(f"/proc/{pid}")
    status = dict(line.split(":", 1) for line in (process / "status").read_text().splitlines())
    resident_mb, peak_mb = (
        int(status[name].split()[0]) * 1024 / 1e6 for name in ("VmRSS", "VmHWM")
    )
    ticks = (process / "stat").read_text().rpartition(")")[2].split()[11:13]
    children = "".join(path.read_text() for path in process.glob("task/*/children")).split()
    open_files, cpu_s = (
        len(list((process / "fd").iterdir())),
        sum(map(int, ticks)) / os.sysconf("SC_CLK_TCK"),
    )
    return Resources(resident_mb, peak_mb, int(status["Threads"]), open_files, len(children), cpu_s)


def _scene() -> Samples:
    return np.rint(make_scene(_RATE_HZ) * 32768).astype(np.int16)[:, None]


def measure_run(folder: Path, seconds: float) -> tuple[float, Resources, float]:
    """Of `bittern run` with the birds preset: time to listen, resources, and share of a core."""
    settings = folder / "live.yaml"
    settings.write_text(
        preset_text("birds").replace("device:", "device: testmic"), encoding="utf-8"
    )
    periods = [period.tobytes() for period in _scene().reshape(-1, _RATE_HZ // PERIODS_PER_S)]
    command = [sys.executable, "-m", "bittern_tools", "run", "-c", settings, "-o", folder / "live"]
    environment, began_s = alsa_config(folder, folder / "pipe"), time.monotonic()
    with (
        closing(PacedPipe(folder / "pipe", cycle(periods))),
        subprocess.Popen(command, env=environment, stderr=subprocess.PIPE, text=True) as station,  # type: ignore[arg-type]
    ):
        try:
            assert station.stderr
            if "Listening.\n" not in iter(station.stderr.readline, ""):
                raise BitternError("The station did not start; try `bittern check`.")
            start_s, at_start = time.monotonic() - began_s, resources(station.pid)
            time.sleep(seconds)
            at_end = resources(station.pid)
        finally:
            station.terminate()
    return start_s, at_end, (at_end.cpu_s - at_start.cpu_s) / seconds


def simulate_season(folder: Path, days: int) -> list[Resources]:
    """The real station, threads and all, with a microphone that is unplugged every hour. Gives this
    process's resources in each day's dawn window."""
    clock = SimulatedClock(datetime(2027, 3, 15, tzinfo=UTC).timestamp())
    seconds: list[Samples] = list(_scene().reshape(-1, _RATE_HZ, 1))
    stop, daily = threading.Event(), list[Resources]()

    def hear(uptime_s: float) -> Samples:
        if uptime_s >= (len(daily) + 0.27) * DAY_S:
            daily.append(resources(os.getpid()))
        if len(daily) == days:
            stop.set()
        if uptime_s % 3600 < 10:
            raise MicrophoneError("The microphone is unplugged.")
        # The scene's calls come in one minute of every ten, and otherwise its background.
        return seconds[
            int(uptime_s) % len(seconds) if uptime_s % 600 < 60 else 45 + int(uptime_s) % 5
        ]

    setup = Setup.load(parse_settings(_SEASON))
    board = Board(
        clock,
        lambda: SimulatedMicrophone(clock, _RATE_HZ * 1.0001, hear),
        PowerSwitch(setup.settings.power),
    )
    record(setup, folder, board, stop, say=lambda _: None)
    return daily


def report_live(quick: bool) -> None:
    days = 3 if quick else 30
    with TemporaryDirectory(prefix="bittern-") as scratch:
        start_s, used, core_share = measure_run(Path(scratch), 10 if quick else 60)
        say("A live station at 48 kHz, with the birds preset")
        write_table(
            [
                ("", "measured", "target"),
                ("Listening after", f"{start_s:.2f} s", "1 s"),
                ("Peak memory", f"{used.peak_mb:.1f} MB", "70 MB"),
                ("Share of one core", f"{core_share:.2%}", ""),
            ]
        )
        daily = simulate_season(Path(scratch, "season"), days)
        status = read_status(Path(scratch, "season"), SimulatedClock(0))
    say(
        f"{days} simulated days: {duration(status.listened_s)} of listening, "
        f"{count(status.gaps, 'gap')}, {count(status.detections, 'detection')}, "
        f"{count(status.clips, 'clip')}"
    )
    rows = [
        (day, f"{used.resident_mb:.1f} MB", used.threads, used.open_files, used.children)
        for day, used in enumerate(daily, start=1)
        if day <= 2 or day % 10 == 0 or day == days
    ]
    write_table([("day", "memory", "threads", "open files", "children"), *rows])
