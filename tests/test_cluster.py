"""Replay on a real Dask scheduler and workers, on loopback."""

import json
import subprocess
import sys
from contextlib import ExitStack
from pathlib import Path

import numpy as np
import pytest

from bittern_tools.replay.spool import read_spool, write_spool
from rigs import wait_for
from scenes import HIGH_HZ, LOW_HZ, scene, to_int16
from tiers import peer, slow

SITE = """
station: {timezone: UTC}
detectors: {calls: {type: hilbert}}
classifiers: {tones: {model: tones.tflite}}
triggers: [{when: {source: tones}, cooldown: %s, do: [audio: {before: 1s, after: 1s}]}]
"""


@pytest.fixture
def cluster(desk):
    """Its address, and its two workers. They work in another folder than the command."""
    peer("distributed")
    (desk / "dask").mkdir()
    local = ["--host", "127.0.0.1", "--no-dashboard", "--dashboard-address", "127.0.0.1:0"]
    with ExitStack() as stack:

        def start(*arguments):
            command = [
                sys.executable,
                "-m",
                "dask",
                *arguments,
                *local,
                "--scheduler-file",
                "s.json",
            ]
            process = stack.enter_context(
                subprocess.Popen(command, cwd="dask", stderr=subprocess.DEVNULL)
            )
            stack.callback(process.kill)
            return process

        start("scheduler", "--port", "0")
        workers = [start("worker", "--no-nanny", "--nthreads", threads) for threads in "12"]
        wait_for(
            lambda: Path("dask/s.json").exists() and Path("dask/s.json").read_text().endswith("}")
        )
        address = json.loads(Path("dask/s.json").read_text())["address"]
        with peer("distributed").Client(address) as client:
            client.wait_for_workers(2)
        yield address, workers


def clips(folder):
    files = (
        path for path in Path(folder).rglob("*") if path.is_file() and path.name != "log.sqlite"
    )
    return {path.relative_to(folder): path.read_bytes() for path in files}


@slow
@pytest.mark.parametrize("cooldown", ["0s", "25s"])
def test_a_cluster_that_loses_a_worker_gives_the_log_of_one_job(
    bittern, write_audio, cluster, cooldown
):
    address, workers = cluster
    minutes = np.tile(to_int16(scene(20, (2.1, 2.3, LOW_HZ), (19.7, 20, HIGH_HZ))), 15)
    for number in range(36):
        write_audio(f"card/20240601_{number // 12:02}{5 * (number % 12):02}00.wav", minutes)
    Path("card/bad.wav").write_text("not audio")
    Path("site.yaml").write_text(SITE % cooldown)
    bittern("replay", "card", "-c", "site.yaml", "-o", "one", "--jobs", 1, status=1)

    command = [
        *bittern.argv,
        "replay",
        "card",
        "-c",
        "site.yaml",
        "-o",
        "out",
        "--cluster",
        address,
    ]
    with subprocess.Popen(
        command, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True
    ) as replay:
        wait_for(lambda: len(list(Path("out").glob("clips/*/*.wav"))) > 40, 120)
        workers[1].kill()
        assert len(list(Path("out").glob("clips/*/*.wav"))) < len(clips("one"))
        _, errors = replay.communicate(timeout=300)
    assert (replay.returncode, errors.count("\n")) == (1, 2), errors
    for table in ("detections", "actions"):
        assert bittern.table(table, "out") == bittern.table(table, "one")
    assert clips("out") == clips("one")


def test_a_task_that_is_done_again_leaves_its_first_spool_whole(desk):
    with write_spool(desk / "spool") as file:
        file.write(b"[]\n[]\n")
    with write_spool(desk / "spool"):
        assert list(read_spool(desk / "spool")) == [[], []]


def test_an_address_that_is_not_one_gets_a_sentence(bittern, write_audio):
    peer("distributed")
    write_audio("a.wav", scene(1))
    assert "no Dask scheduler" in bittern.refusal(
        "replay", "a.wav", "-o", "out", "--cluster", "x://y"
    )
