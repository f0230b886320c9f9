"""`bittern run` in a process of its own, on a microphone that libasound reads from a file."""

import json
import subprocess
from contextlib import contextmanager
from pathlib import Path

from bittern_tools.benchmark.alsa_file import PERIODS_PER_S, alsa_config
from conftest import Bittern
from scenes import LOW_HZ, RATE_HZ, scene, to_int16

SITE = """
audio: {device: testmic, sample_rate_hz: 16000}
detectors: {calls: {type: hilbert}, bands: {type: energy}}
classifiers: {tones: {model: tones.tflite}}
triggers: [{when: {source: tones}, do: [audio: {before: 1s, after: 1s, max_length: 4s}]}]
"""
SONG = to_int16(scene(10, *[(0.6 + second, 0.8 + second, LOW_HZ) for second in range(10)]))


def periods(samples, rate_hz=RATE_HZ):
    return [period.tobytes() for period in samples.reshape(-1, rate_hz // PERIODS_PER_S)]


def microphone(raw_bytes, settings, more=""):
    Path("mic.raw").write_bytes(raw_bytes)
    Path("site.yaml").write_text(settings)
    return alsa_config(Path(), Path("mic.raw"), more)


@contextmanager
def running(environment, folder="out", *options):
    command = [*Bittern.argv, "run", "-c", "site.yaml", "-o", folder, *options]
    with subprocess.Popen(command, env=environment, stderr=subprocess.PIPE, text=True) as station:
        try:
            yield station
        finally:
            station.kill()
        assert "Traceback" not in station.stderr.read()


def state(bittern, folder="out"):
    done = subprocess.run([*bittern.argv, "status", folder, "--json"], capture_output=True)
    return json.loads(done.stdout or "{}").get("state")
