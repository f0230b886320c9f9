"""The recorder's path on an emulated Cortex-A53: its own tests, and the same detections as here."""

import subprocess
from pathlib import Path

import pytest

from tiers import by_tier

TESTS = Path(__file__).parent
QUICK = ["classifiers", "detectors", "stages", "station"]
SLOW = ["clicks", "regions", "rules", "sources", "stored"]
RECORDINGS = {
    "birds": "birds/test",
    "song": "finch",
    "bats": "bats",
    "mice": "mice",
    "clicks": "clicks",
    "primates": "gibbon/test",
    "whales": "right-whale/test",
}
TIME_S, MODEL_SCORE, DETECTOR_SCORE_DB, SHARE_ALIKE = 0.001, 0.05, 0.02, 0.99


@pytest.mark.parametrize("name", QUICK + by_tier([], [], SLOW))
def test_the_recorders_tests_pass(arm, name, monkeypatch):
    for tier in ("CI", "BITTERN_SOAK"):
        monkeypatch.delenv(tier, raising=False)
    command = [arm / "python", "-m", "pytest", "-q", "-p", "no:cacheprovider", f"test_{name}.py"]
    done = subprocess.run(command, cwd=TESTS, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout


def are_alike(one, other):
    limits = {"start_s": TIME_S, "end_s": TIME_S}
    limits["score"] = MODEL_SCORE if one["label"] else DETECTOR_SCORE_DB
    return all(one[name] == other[name] for name in ("file", "source", "label")) and all(
        abs(float(one[name]) - float(other[name])) <= limit for name, limit in limits.items()
    )


@pytest.mark.parametrize("preset", list(RECORDINGS)[: by_tier(3, 3, None)])
def test_real_recordings_give_the_same_detections(arm, bittern, data, preset):
    audio = sorted((data / RECORDINGS[preset]).rglob("*.flac"))[: by_tier(8, 8, 60)]
    arguments = ["replay", *(audio or [data / RECORDINGS[preset]]), "-c", preset, "-o"]
    bittern(*arguments, "here")
    subprocess.run([arm / "python", "-m", "bittern_tools", *arguments, "there"], check=True)
    ours, theirs = (bittern.table("detections", folder) for folder in ("here", "there"))
    alike = sum(any(are_alike(one, other) for other in theirs) for one in ours)
    assert alike >= SHARE_ALIKE * max(len(ours), len(theirs)) > 0
