"""The reference methods: their kernels against brute force, and the command on easy classes."""

from functools import cache
from pathlib import Path

import numpy as np
import pytest

from bittern_tools.comparison import compare, matching
from bittern_tools.comparison.command import METHOD_NAMES
from bittern_tools.comparison.descriptions import unit_rows
from bittern_tools.comparison.exemplars import warping_costs
from bittern_tools.comparison.methods import METHODS, Size
from bittern_tools.labels.reading import Reader
from scenes import HIGH_HZ, LOW_HZ, scene, tone_model
from tiers import slow, soak


def test_warping_finds_the_cheapest_path():
    ones, others = unit_rows(np.random.default_rng(0).random((2, 3, 7, 4), np.float32))

    @cache
    def cheapest(a, b, i, j):
        if j < 0 or (i == 0 and j > 0):
            return np.inf
        before = min(cheapest(a, b, i - 1, j - step) for step in range(3)) if i else 0
        return before + 1 - ones[a, i] @ others[b, j]

    expected = [[cheapest(a, b, 6, 6) / 7 for b in range(3)] for a in range(3)]
    np.testing.assert_allclose(warping_costs(ones, others), expected, atol=1e-6)


@pytest.mark.parametrize(("frames", "lowest_band"), [(5, 0), (40, 6), (128, 12)])
def test_a_match_is_the_best_correlation_at_any_time_and_near_its_band(frames, lowest_band):
    random, shift = np.random.default_rng(0), matching.SHIFT_BANDS
    pictures = [random.random((length, 20), np.float32) for length in (130, 512, 513, 1300)]
    pixels = random.random((frames, 8), np.float32)
    pictures[-1][500 : 500 + frames, max(0, lowest_band - 1) :][:, :8] += 3 * pixels

    def best(picture):
        padded = np.pad(picture, [(0, 0), (shift, shift)])
        return max(
            np.corrcoef(pixels.ravel(), padded[at : at + frames, low : low + 8].ravel())[0, 1]
            for at in range(len(picture) - frames + 1)
            for low in range(lowest_band, lowest_band + 2 * shift + 1)
        )

    found = matching.Gallery(pictures).best_matches(matching.Template(pixels, lowest_band))
    np.testing.assert_allclose(found, list(map(best, pictures)), atol=1e-4)
    assert found[-1] > 0.9


@pytest.fixture
def folders(write_audio):
    random = np.random.default_rng(0)
    for part, count in [("train", 10), ("test", 5)]:
        for label, hertz in [("low", LOW_HZ), ("=high", HIGH_HZ), ("background", None)]:
            for number in range(count):
                start_s = random.uniform(0.1, 1.2)
                calls = [(start_s, start_s + 0.6, hertz)] if hertz else []
                samples = scene(2, *calls, seed=int(random.integers(2**30)))
                write_audio(f"{part}/{label}/{number}.wav", samples)


@pytest.mark.usefixtures("folders")
def test_every_method_tells_plain_classes_apart_beside_the_model(bittern):
    Path("tones.tflite").write_bytes(tone_model(["low", "=high"]))
    rows = bittern.table("compare", "train", "test", "--model", "tones.tflite", "--format", "csv")
    assert list(rows[0])[:3] == ["method", "auc", "cmap"]
    assert [row["method"] for row in rows[1:]] == [*METHODS, "blend"] == [*METHOD_NAMES, "blend"]
    for row in rows:
        assert min(float(row["auc"]), float(row["cmap"])) > 0.85, row
        assert min(float(row["size_kb"]), float(row["cpu_ms_per_s"])) > 0, row


@pytest.mark.usefixtures("folders")
def test_the_test_labels_teach_nothing_and_a_bad_file_is_named(bittern):
    for old, new in [("low", "x"), ("=high", "low"), ("x", "=high")]:
        Path("test", old).rename(Path("test", new))
    Path("test/low/text.wav").write_text("not audio")
    chosen = "--method templates --method MFCC-SVM --format csv"
    rows = bittern.table("compare", "train", "test", *chosen.split(), status=1)
    assert [float(row["auc"]) <= 0.5 for row in rows] == [True] * 3


@pytest.mark.usefixtures("folders")
def test_folders_that_cannot_be_compared_are_refused(bittern):
    assert "in both" in bittern.refusal("compare", "train", "train")
    for old, new in [("low", "a"), ("=high", "b")]:
        Path("test", old).rename(Path("test", new))
    assert "No label can be scored" in bittern.refusal("compare", "train", "test")


@pytest.mark.usefixtures("folders")
def test_a_method_that_would_cost_too_much_is_skipped_unless_it_is_named(monkeypatch, capsys):
    large = Size(train=20_000, test=5000, labels=50, frames=8_000_000)
    too_dear = {name for name, each in METHODS.items() if not each.cost(large).is_affordable}
    assert {"templates", "dtw-gp"} <= too_dear <= set(METHODS) - {"mfcc-knn", "mfcc-gmm"}

    monkeypatch.setattr(compare, "Size", lambda *_: large)
    comparison = compare.Comparison(Path("train"), Path("test"), Reader())
    skipped, run = comparison.of_references(["dtw-gp", "mfcc-knn"], whatever_the_cost=False)
    assert np.isnan(skipped.auc)
    assert run.auc > 0.9
    assert "Skipping dtw-gp" in capsys.readouterr().err
    assert next(comparison.of_references(["dtw-gp"], whatever_the_cost=True)).auc > 0.9


@slow
def test_right_whales_are_told_from_the_sea(bittern, data):
    folders = (data / "right-whale" / part for part in ("train", "test"))
    rows = bittern.table("compare", *folders, "--quick", "--format", "csv")
    assert float(rows[-1]["auc"]) > 0.94


@soak
def test_the_challenges_winner_on_the_birds(bittern, data):
    folders = (data / "birds" / part for part in ("train", "test"))
    (row,) = bittern.table("compare", *folders, "--method", "templates", "--format", "csv")
    assert float(row["auc"]) >= 0.9
