"""What is left after real kills and simulated power cuts."""

import random
import shutil
import signal
import subprocess
import time
from contextlib import closing, contextmanager
from itertools import cycle
from pathlib import Path

import pytest

from alsa_rigs import SITE, SONG, periods, running
from bittern_tools.benchmark.alsa_file import PacedPipe, alsa_config
from rigs import Records
from scenes import RATE_HZ
from tiers import by_tier, slow

pytestmark = pytest.mark.usefixtures("alsa")


def assert_lost_under_5_s(records, sent_s, streams_before):
    """Of the first stream after those that were there before."""
    for table in ("clips", "detections"):
        sql = f"SELECT max(end_sample) FROM {table} WHERE stream = {streams_before + 1}"
        assert sent_s - (records.query(sql)[0][0] or 0) / RATE_HZ <= 5, table


def restart(bittern, folder):
    Path("mic.raw").write_bytes(SONG.tobytes())
    bittern(
        "run",
        "-c",
        "site.yaml",
        "-o",
        folder,
        "--for",
        "0.1s",
        env=alsa_config(Path(), Path("mic.raw")),
    )


@contextmanager
def at_a_random_moment(moments, folder, number):
    """A running station and its pipe. Every third moment is late enough for a loss to show."""
    Path("site.yaml").write_text(
        SITE.replace("max_length", "format: flac, max_length") if number % 2 else SITE
    )
    with (
        closing(PacedPipe(Path("pipe"), cycle(periods(SONG)))) as pipe,
        running(alsa_config(Path(), Path("pipe")), folder) as station,
    ):
        time.sleep(moments.uniform(0.05, 2) if number % 3 else moments.uniform(6, 9))
        yield station, pipe


@slow
def test_kills_at_random_moments(bittern):
    moments, records, streams = random.Random(0), Records("out"), 0
    for number in range(by_tier(0, 7, 100)):
        with at_a_random_moment(moments, "out", number) as (station, pipe):
            station.kill()
        # Two times in three, it is killed again while it mends.
        if number % 3 == 0:
            streams = len(records.query("SELECT id FROM streams")) - 1
            restart(bittern, "out")
            records.assert_whole()
            assert_lost_under_5_s(records, pipe.sent_s, streams)


@slow
def test_power_cuts_at_random_moments(bittern, mount):
    """What a mounted image has not yet been given is what a card would have lost."""
    with Path("card.img").open("wb") as image:
        image.truncate(48 << 20)
    subprocess.run(["mkfs.ext4", "-q", "card.img"], check=True)
    moments, card = random.Random(1), mount("card", "-o", "loop,commit=600", "card.img")
    for number in range(by_tier(0, 2, 20)):
        with at_a_random_moment(moments, card / f"out{number}", 3 * number) as (station, pipe):
            station.send_signal(signal.SIGSTOP)
            sent_s = pipe.sent_s
            shutil.copy("card.img", f"cut{number}.img")
        folder = mount(f"cut{number}", "-o", "loop", f"cut{number}.img") / f"out{number}"
        restart(bittern, folder)
        Records(folder).assert_whole()
        assert_lost_under_5_s(Records(folder), sent_s, 0)
        subprocess.run(["umount", folder.parent], check=True)
        Path(f"cut{number}.img").unlink()
        shutil.rmtree(card / f"out{number}")
