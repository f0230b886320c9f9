"""Scores, thresholds, `bittern evaluate` and its report, and `bittern tune`."""

import json
import re
import shutil
import subprocess
from pathlib import Path

import numpy as np
import pytest
import scipy.stats
from hypothesis import given
from hypothesis import strategies as st

from bittern.card import Card, Label
from bittern.config import HilbertDetector, load_settings, parse_settings
from bittern.config.rewriting import with_detector
from bittern_tools.evaluation.scores import auc_and_cmap, matched_overlaps, merged
from bittern_tools.evaluation.trial import Trial
from bittern_tools.evaluation.windows import Windows
from bittern_tools.labels.recording import Recording
from scenes import HIGH_HZ, LOW_HZ, TONE_FEATURES, scene, tone_model
from tiers import need


def test_auc_matches_scipy_and_cmap_a_worked_example():
    random = np.random.default_rng(0)
    truth = random.random((200, 1)) < 0.3
    scores = np.round(truth + random.normal(size=truth.shape))
    wins = scipy.stats.mannwhitneyu(scores[truth], scores[~truth]).statistic
    assert auc_and_cmap(truth, scores)[0] == pytest.approx(wins / truth.sum() / (~truth).sum())
    truth = np.array([[1, 0], [0, 0], [1, 0], [0, 0]], bool)
    assert auc_and_cmap(truth, np.c_[[4.0, 3, 2, 1], np.ones(4)]) == pytest.approx(
        (0.75, (1 + 2 / 3) / 2)
    )


spans = st.lists(st.tuples(st.integers(0, 60), st.integers(1, 12)), max_size=12).map(
    lambda each: np.cumsum(np.reshape(each, (-1, 2)), axis=1, dtype=float)
)


@given(spans, spans.map(merged))
def test_calls_are_matched_one_to_one_as_by_trying_every_pair(calls, found):
    pairs = [
        (-(min(b, d) - max(a, c)) / (max(b, d) - min(a, c)), i, j)
        for i, (a, b) in enumerate(calls)
        for j, (c, d) in enumerate(found)
    ]
    chosen = []
    for minus_iou, i, j in sorted(pairs):
        if minus_iou <= -0.3 and all(i != k and j != m for _, k, m in chosen):
            chosen.append((-minus_iou, i, j))
    assert matched_overlaps(calls, found) == [iou for iou, _, _ in chosen]


def test_a_threshold_follows_its_own_clips_only_as_far_as_they_are_many():
    def clips(label, number, own_score, others):
        scores = [own_score if name == label else others[name] for name in others]
        windows = Windows(np.array([0.5]), np.array([scores], np.float32), 0.5)
        return [(Recording("clip", (label,)), windows)] * number

    # Alone, each of the last two would be best near 0.3; together, all are best near 0.9.
    quiet = {"usual": 0.8, "many": 0.05, "few": 0.05}
    heard = [*clips("usual", 2000, 0.98, quiet), *clips("none", 2000, 0, quiet)]
    heard += [*clips("many", 150, 0.7, quiet), *clips("few", 2, 0.7, quiet)]
    labels = tuple(Label(name, 0.5) for name in quiet)
    trial = Trial(Card(name="", features=TONE_FEATURES, labels=labels), heard)
    trial.choose_thresholds()
    usual, many, few = trial.thresholds
    assert 0.8 < usual < 0.98
    assert 0.05 < many < 0.7 < few


@pytest.fixture
def mislabelled(write_audio):
    """Of a 40 s file's four tones, the labels miss one and misname another, as `<b>high</b>`."""
    calls = [(2.1, LOW_HZ), (10.1, LOW_HZ), (20.1, LOW_HZ), (30.1, HIGH_HZ)]
    write_audio("set/<i>a.wav", scene(40, *[(start, start + 0.2, hz) for start, hz in calls]))
    write_audio("set/empty.wav", scene(2))
    rows = ["2.1\t2.3\tlow", "10.1\t10.3\t<b>high</b>", "30.1\t30.3\t<b>high</b>"]
    Path("set/<i>a.txt").write_text("\n".join(rows))
    Path("set/empty.txt").touch()
    Path("tones.tflite").write_bytes(tone_model(["low", "<b>high</b>"]))


def test_evaluate_gives_the_figures_that_can_be_worked_out_by_hand(bittern, mislabelled):
    Path("site.yaml").write_text("detectors: {calls: {type: hilbert}}")
    rows = bittern.table(
        "evaluate", "set", "-c", "site.yaml", "--model", "tones.tflite", "--format", "csv"
    )
    found = {(row["source"], row["measure"]): float(row["value"]) for row in rows}
    expected = {
        ("calls", "f1"): 6 / 7,
        ("calls", "precision"): 3 / 4,
        ("calls", "recall"): 1,
        ("calls", "open_on_empty"): 0,
        ("tones", "clips"): 21,
        ("tones", "precision"): 2 / 4,
        ("tones", "recall"): 2 / 3,
        ("tones", "empty_clips_reported"): 1 / 18,
        ("tones", "false_alarms_per_hour"): 2 / 40 * 3600,
    }
    assert {key: found[key] for key in expected} == pytest.approx(expected, abs=1e-3)


def test_a_point_marks_a_call_and_a_selection_of_noise_does_not(bittern, write_audio):
    write_audio("set/a.wav", scene(6, (2, 2.2, LOW_HZ), (4, 4.2, LOW_HZ)))
    Path("set/a.txt").write_text("2.1\t2.1\twren\n3\t3.5\tNoise\n4\t4.2\twren")
    assert re.search(r"f1 +1.000", bittern("evaluate", "set", "-c", "song").stdout)


def test_no_other_file_is_overwritten(bittern, mislabelled):
    Path("mine.html").write_text("<p>My notes")
    assert "something else" in bittern.refusal("train", "set", "-o", "mine.tflite")
    assert "must end in .yaml" in bittern.refusal("tune", "set", "-o", "set/empty.txt")
    Path("site.yaml").write_text("detectors: {a: &same {type: energy}, b: *same}")
    assert "anchor" in bittern.refusal(
        "tune", "set", "-c", "site.yaml", "--detector", "b", "-o", "site.yaml"
    )


def test_a_label_may_be_the_name_of_a_models_species(bittern, write_audio):
    write_audio("set/common LOW/a.wav", scene(1, (0.1, 0.4, LOW_HZ)))
    write_audio("set/owl/b.wav", scene(1))
    done = bittern("evaluate", "set", "--model", "tones.tflite")
    assert re.search(r"recall +1.000", done.stdout)
    assert "lacks them: owl." in done.stderr
    assert "needs timed calls" in bittern.refusal("evaluate", "set", "-c", "song")


def test_the_report_shows_its_mistakes_in_a_browser_and_keeps_text_as_text(bittern, mislabelled):
    bittern("evaluate", "set", "--model", "tones.tflite", "--report", "report.html")
    page = Path("report.html").read_text()
    assert "<b>" not in page
    assert "<i>" not in page
    assert re.findall("<strong>(Missed|False alarm:) (.*)</strong>", page) == [
        *[("False alarm:", "low")] * 2,
        ("Missed", "&lt;b&gt;high&lt;/b&gt;"),
    ]
    assert "<td>&lt;b&gt;high&lt;/b&gt;<td>low<" in page

    probe = """<script>onload = async () => {
        const decode = audio => new OfflineAudioContext(1, 1, 8000).decodeAudioData(
            Uint8Array.from(atob(audio.src.split(",")[1]), c => c.charCodeAt(0)).buffer);
        const sounds = await Promise.all([...document.querySelectorAll("audio")].map(decode));
        console.log("PROBE" + JSON.stringify([
            [...document.images].map(image => image.naturalHeight), sounds.map(s => s.duration)]));
        window.close();
    }</script>"""
    Path("probed.html").write_text(probe + page)
    chromium = need(shutil.which("chromium"), "chromium")
    options = "--headless --no-sandbox --disable-background-networking --enable-logging=stderr"
    command = [chromium, *options.split(), "--user-data-dir=profile", "--remote-debugging-port=0"]
    with subprocess.Popen([*command, "probed.html"], stderr=subprocess.PIPE, text=True) as browser:
        said = next(line for line in browser.stderr if "PROBE" in line or "Uncaught" in line)
        browser.terminate()
    heights, lengths_s = json.loads(re.search(r"PROBE(\[.*\])", said)[1])
    assert heights == [160] * 3
    assert lengths_s == pytest.approx([0.5, 0.5, 2], abs=0.01)


def write_faint_calls(write_audio, name, seed, labelled=6):
    """Between them are louder sounds in another band, and beyond them calls with no label."""
    starts_s = np.arange(12) * 0.8 + np.random.default_rng(seed).uniform(0.3, 0.5, 12)
    calls = [(start, start + 0.15, 3000, 0.003) for start in starts_s]
    others = [(start + 0.3, start + 0.45, 500, 0.05) for start in starts_s]
    kept = [call for n, call in enumerate(calls) if n < labelled or n > labelled + 2]
    write_audio(f"{name}.wav", scene(11, *kept, *others, seed=seed))
    Path(f"{name}.txt").write_text("".join(f"{a}\t{b}\t\n" for a, b, *_ in calls[:labelled]))


def test_tuning_on_a_few_calls_finds_new_ones_and_keeps_the_rest_of_the_settings(
    bittern, write_audio
):
    for seed in (0, 1):
        write_faint_calls(write_audio, f"few/{seed}", seed)
    write_faint_calls(write_audio, "new/a", 2, labelled=12)
    said = bittern("tune", "few", "-c", "song", "-o", "tuned.yaml", "-j", 2).stdout
    before, tuned, left_out = map(float, re.search(r"all +12 +(.*)", said)[1].split())
    assert (before, tuned) == (0, 1)
    assert left_out > 0.8
    assert (
        float(re.search(r"f1 +(.*)", bittern("evaluate", "new", "-c", "tuned.yaml").stdout)[1])
        > 0.9
    )
    assert load_settings("tuned.yaml")[0].triggers == load_settings("song")[0].triggers
    assert "# the recorder's clock" in Path("tuned.yaml").read_text()


@pytest.mark.parametrize(
    "detectors",
    [
        "{a: {type: energy}, b: {type: energy}} # kept",
        "\n  a:\n    type: energy\n    band_hz:\n      - 1\n      - 900 # old\n"
        "  # kept\n  b: {type: energy}",
        "\r\n  b: {type: energy} # kept\r\n  a:\r\n    type: energy",
    ],
)
def test_one_detector_is_rewritten_in_any_style(detectors):
    text = f"station: {{name: Étang}}\ndetectors: {detectors}".encode("utf-8-sig")
    rewritten = with_detector(text, "a", HilbertDetector(band_hz=(5, 15), smoothing_s=0.00001))
    expected = "station: {name: Étang}\n"
    expected += (
        "detectors: {a: {type: hilbert, band_hz: [5, 15Hz], smoothing: 1e-5s}, b: {type: energy}}"
    )
    assert parse_settings(rewritten) == parse_settings(expected)
    assert b"# kept" in rewritten


def test_tuning_needs_timed_calls(bittern, write_audio):
    write_audio("set/wren/a.wav", scene(1))
    assert "3 or more calls" in bittern.refusal("tune", "set", "-c", "song", "-o", "tuned.yaml")


def test_slowed_audio_is_scored_at_its_true_rate_by_a_table_that_shows_it_slowed(
    bittern, write_audio
):
    write_audio("set/a.wav", scene(4, (2.05, 2.3, LOW_HZ)), 1600)
    Path("set/a.txt").write_text("20.5\t23\tlow\n")
    Path("site.yaml").write_text(
        "{audio: {time_expansion: 10}, detectors: {calls: {type: hilbert}}, "
        "classifiers: {tones: {model: tones.tflite}}}"
    )
    rows = bittern.table("evaluate", "set", "-c", "site.yaml", "--format", "csv")
    assert [row["value"] for row in rows if row["measure"] == "recall"] == ["1.000", "1.000"]
    low, _ = bittern.table("classify", "set", "--model", "tones.tflite", "--time-expansion", 10)
    assert float(low["score"]) > 0.9


def test_a_band_that_the_audio_lacks_is_named(bittern, write_audio):
    write_faint_calls(write_audio, "few/a", 0)
    assert "cannot listen" in bittern("evaluate", "few", "-c", "bats").stderr
    assert "cannot listen" in bittern.refusal("tune", "few", "-c", "bats", "-o", "t.yaml")
