import csv
import ctypes.util
import io
import os
import subprocess
import sys
from contextlib import ExitStack
from pathlib import Path

import hypothesis
import pytest
import soundfile

from rigs import Field
from scenes import RATE_HZ, tone_model
from tiers import CI, by_tier, need

hypothesis.settings.register_profile(
    "seeded", derandomize=True, database=None, deadline=None, max_examples=by_tier(25, 100, 2000)
)
hypothesis.settings.load_profile("seeded")


@pytest.fixture(scope="session")
def data():
    return Path(need(os.environ.get("BITTERN_DATA"), "real recordings, in BITTERN_DATA")).resolve()


@pytest.fixture
def desk(tmp_path, monkeypatch):
    """An empty working folder but for the tone model."""
    monkeypatch.chdir(tmp_path)
    Path("tones.tflite").write_bytes(tone_model())
    return tmp_path


@pytest.fixture
def write_audio(desk):
    def write(name, samples, rate_hz=RATE_HZ, **options):
        Path(name).parent.mkdir(parents=True, exist_ok=True)
        soundfile.write(os.fsencode(name), samples, rate_hz, **options)
        return Path(name)

    return write


class Bittern:
    """The command, in a process of its own."""

    argv = (sys.executable, "-m", "bittern_tools")

    def __call__(self, *arguments, status=0, **options):
        done = subprocess.run(
            [*self.argv, *map(str, arguments)],
            capture_output=True,
            text=True,
            timeout=by_tier(1800, 1800, 7200),
            **options,
        )
        assert "Traceback" not in done.stderr, done.stderr
        assert done.returncode == status, done.stderr
        return done

    def table(self, *arguments, **options):
        return list(csv.DictReader(io.StringIO(self(*arguments, **options).stdout)))

    def refusal(self, *arguments):
        """The one line with which it turns down a mistake."""
        done = self(*arguments, status=2)
        assert not done.stdout
        (line,) = (line for line in done.stderr.splitlines() if not line.startswith("Warning"))
        return line


@pytest.fixture
def bittern(desk):
    return Bittern()


@pytest.fixture
def field(desk, monkeypatch):
    # Simulated time then stays within a block of the core.
    monkeypatch.setattr("bittern.sources.capture._FILE_LEAD_S", 0)
    return Field()


@pytest.fixture
def mount(desk):
    """Mounts a file system on a new folder, and unmounts it after the test."""
    need(CI and os.geteuid() == 0, "root, under CI, to mount file systems")
    with ExitStack() as stack:

        def mount_on(name, *arguments, program="mount"):
            folder = desk / name
            folder.mkdir()
            subprocess.run([program, *map(str, arguments), folder], check=True)
            stack.callback(subprocess.run, ["umount", "--lazy", "--quiet", folder])
            return folder

        yield mount_on


@pytest.fixture
def alsa(desk):
    need(ctypes.util.find_library("asound"), "libasound")


@pytest.fixture(scope="session")
def arm():
    return Path(need(os.environ.get("BITTERN_ARM"), "scripts/arm/build's folder, in BITTERN_ARM"))
