"""The two ways that users install Bittern, each run from outside the checkout."""

import subprocess
import sys
import zipfile
from pathlib import Path

import pytest

from scenes import scene
from tiers import slow

ROOT = Path(__file__).parents[1]


def run(*command):
    done = subprocess.run(command, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


@slow
@pytest.mark.parametrize("way", ["wheel", "git"])
def test_an_installed_bittern_runs(desk, write_audio, way):
    run(sys.executable, "-m", "venv", "venv")
    pip, bittern = desk / "venv/bin/pip", desk / "venv/bin/bittern"
    source = f"git+{ROOT.as_uri()}"
    if way == "wheel":
        # From the source archive, to show that it is complete.
        run(sys.executable, "-m", "build", "--outdir", "dist", ROOT)
        (source,) = Path("dist").glob("bittern-*-abi3-*.whl")
        with zipfile.ZipFile(source) as wheel:
            claimed = {name.partition("/")[0] for name in wheel.namelist()}
        assert {name for name in claimed if "dist-info" not in name} == {"bittern", "bittern_tools"}
    run(pip, "install", source)

    assert "synthetic" in run(bittern, "demo")
    write_audio("a.wav", scene(3, (2, 2.2, 3000)))
    assert "1 detection" in run(bittern, "replay", "a.wav", "-c", "song", "-o", "out")
