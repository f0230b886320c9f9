"""Each job's guide, command by command, on real recordings."""

import re
import shlex
import shutil
import subprocess
import textwrap
from importlib.util import find_spec
from pathlib import Path

import pytest
import soundfile

from bittern_tools.benchmark.alsa_file import alsa_config
from bittern_tools.benchmark.archives import serving
from scenes import scene, to_int16
from tiers import by_tier, need, slow

GUIDES = Path(__file__).parents[1] / "docs/jobs"
#: What stands in for the board's parts, and for the reader's patience.
STAND_INS = {
    '"hw:CARD=Microphone"': "testmic",
    "device:  ": "device: testmic ",
    "{source: pi}": "{ffmpeg_input: [-re, -f, lavfi, -i, 'testsrc=size=320x240']}",
    "power: {halt: yes}": "",
    "--for 30s": "--for 3s",
    "-o mine.tflite": "-o mine.tflite" + by_tier("", " --steps 300", ""),
}

pytestmark = [slow, pytest.mark.usefixtures("alsa")]


def with_stand_ins(text):
    for real, stand_in in STAND_INS.items():
        text = text.replace(real, stand_in)
    return text


def follow(bittern, guide, rate_hz):
    Path("mic.raw").write_bytes(to_int16(scene(15, rate_hz=rate_hz)).tobytes())
    environment, text = alsa_config(Path(), Path("mic.raw")), (GUIDES / guide).read_text()
    for kind, block in re.findall(r"```(\w+)\n(.*?) *```", with_stand_ins(text), re.DOTALL):
        if kind == "yaml":
            Path("site.yaml").write_text(textwrap.dedent(block))
            continue
        for _, *words in (shlex.split(line, comments=True) for line in block.splitlines()):
            if words[0] == "serve":
                with serving(*words[1:]) as url:
                    assert url.startswith("http://")
            elif words[0] == "check":
                done = subprocess.run(
                    [*bittern.argv, *words], env=environment, capture_output=True, text=True
                )
                # This machine's clock may not be trusted, and a schedule needs that.
                assert re.findall(r"(?m)^FAIL +(\w+)", done.stdout) == ["clock"] * done.returncode
            elif ">" in words:
                Path(words[-1]).write_text(with_stand_ins(bittern(*words[:-2]).stdout))
            else:
                bittern(*words, env=environment)


def fill_card(write_audio, paths, hour):
    for minute, path in enumerate(paths):
        write_audio(f"card/20260601_{hour:02}{minute:02}00.wav", *soundfile.read(path))


def rows_in(name):
    return len(Path(name).read_text().splitlines()) - 1


def test_dawn(bittern, write_audio, data):
    need(find_spec("tensorflow"), "the train extra")
    shutil.copytree(data / "gibbon/train", "my-clips")
    fill_card(write_audio, sorted(data.glob("gibbon/test/**/*.flac")), hour=6)
    follow(bittern, "dawn.md", 48_000)
    assert rows_in("detections.csv") > 10
    assert rows_in("history.csv") > 0


def test_primates(bittern, write_audio, data):
    fill_card(write_audio, sorted(data.glob("gibbon/test/**/*.flac"))[::5], hour=6)
    follow(bittern, "primates.md", 48_000)
    assert "video" in {row["action"] for row in bittern.table("actions", "trial")}


def test_bats(bittern, write_audio, data):
    fill_card(write_audio, sorted(data.glob("bats/*.flac")), hour=23)
    follow(bittern, "bats.md", 384_000)
    assert 5 <= rows_in("passes.csv") < rows_in("calls.csv") == rows_in("shapes.csv")
