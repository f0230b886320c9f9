"""Filters, formats, several stations, and detection histories."""

import json
from pathlib import Path

import pytest

from bittern_tools.results.choice import Choice
from bittern_tools.results.detections import chosen
from bittern_tools.results.verdicts import Verdict, store_verdict
from scenes import HIGH_HZ, LOW_HZ, scene, tone_model
from tiers import peer

SITE = """
station: {timezone: Europe/Paris}
detectors: {calls: {type: hilbert}}
classifiers: {tones: {model: tones.tflite}}
triggers: [{when: {source: tones}, do: [audio: {before: 1s, after: 1s}]}]
"""
BOTH, LOW, NONE = (
    scene(10, (2.1, 2.3, LOW_HZ), (7.1, 7.3, HIGH_HZ)),
    scene(6, (2.1, 2.3, LOW_HZ)),
    scene(4),
)


@pytest.fixture
def replay(bittern, write_audio):
    def run(output, files, *options, settings=SITE):
        paths = [write_audio(name, samples) for name, samples in files.items()]
        Path("site.yaml").write_text(settings)
        bittern("replay", *paths, "-c", "site.yaml", "-o", output, *options)

    return run


@pytest.fixture
def marsh(replay):
    files = {
        "a/20240601_050000.wav": BOTH,
        "a/20240602_050000.wav": NONE,
        "a/20240604_235955.wav": BOTH,
    }
    replay("survey/marsh", files, "--station", "marsh-01")
    return "survey/marsh"


def judge(folder, number, verdict, true_label=""):
    found = [each for each in chosen(Path(folder), Choice()) if each.label][number]
    store_verdict(Path(folder), found.subject, Verdict(found.subject, verdict, true_label))


def test_filters_choose_by_time_label_score_and_verdict(bittern, marsh):
    judge(marsh, 0, "right", "low")
    judge(marsh, 1, "relabelled", "frog")
    judge(marsh, 2, "wrong")
    for options, expected in {
        "--source tones": ["01 low", "01 high", "04 low", "05 high"],
        "--source TONES --from 2024/6/2 --to 2024-06-04": ["04 low"],
        "--source tones --from 2024-06-04T22:00Z": ["05 high"],
        "--source tones --to 2024-06-01T05:00:07": ["01 low"],
        "--label LOW --label frog": ["01 low", "01 high", "04 low"],
        "--label high": ["05 high"],
        "--verdict wrong --verdict right": ["01 low", "04 low"],
        "--verdict unreviewed --min-score 1.5": ["01 ", "01 ", "04 ", "05 "],
    }.items():
        rows = bittern.table("detections", marsh, *options.split())
        assert [f"{row['time_local'][8:10]} {row['label']}" for row in rows] == expected, options
    assert len(bittern.table("detections", marsh, "--label", "common LOW")) == 2
    for options, message in {
        "--label lwo": "did you mean 'low'",
        "--from 01/06/2024": "year first",
        "--from 2024-06-02 --to 2024-06-01": "before",
        "--format audacity": "-o",
        "--min-score high": "not a number",
    }.items():
        assert message in bittern.refusal("detections", marsh, *options.split())


def test_users_text_is_verbatim_in_json_and_harmless_in_a_spreadsheet(bittern, replay):
    Path("tones.tflite").write_bytes(tone_model(["=1+1", "<script>"]))
    replay("out", {"a.wav": BOTH})
    judge("out", 1, "relabelled", "@SUM(A1)")
    lines = bittern("detections", "out", "--source", "tones", "--format", "jsonl").stdout
    first, second = map(json.loads, lines.splitlines())
    assert (first["label"], first["start_s"], first["score"], first["time_utc"]) == (
        "=1+1",
        2,
        1,
        None,
    )
    assert (second["label"], second["true_label"]) == ("<script>", "@SUM(A1)")
    first, second = bittern.table("detections", "out", "--source", "tones")
    assert (first["label"], second["true_label"]) == ("'=1+1", "'@SUM(A1)")
    assert (
        "time or zone is not known" in bittern("detections", "out", "--from", "2020-01-01").stderr
    )


def test_crowsetta_reads_the_tables(bittern, marsh):
    crowsetta = peer("crowsetta")
    for form in ("raven", "audacity"):
        bittern("detections", marsh, "--source", "tones", "--format", form, "-o", form)
    boxes = crowsetta.formats.bbox.Raven.from_file("raven/a/20240604_235955.selections.txt")
    expected = [(2, 2.5, 100, 7000, "low"), (7, 7.5, 100, 7000, "high")]
    audacity = crowsetta.formats.bbox.AudBBox.from_file("audacity/a/20240604_235955.txt")
    for table in (boxes, audacity):
        read = [(b.onset, b.offset, b.low_freq, b.high_freq, b.label) for b in table.to_bbox()]
        assert read == expected
    Path("all.txt").write_text(
        bittern("detections", marsh, "--label", "low", "--format", "raven").stdout
    )
    assert [box.onset for box in crowsetta.formats.bbox.Raven.from_file("all.txt").to_bbox()] == [
        2,
        16,
    ]
    assert "new folder" in bittern.refusal("detections", marsh, "--format", "raven", "-o", "raven")


def test_several_stations_are_one_survey(bittern, replay, marsh):
    replay("survey/wood", {"b/20240603_060000.wav": LOW})
    for folders in (["survey"], [marsh, "survey/wood", "./survey/wood"]):
        rows = bittern.table("detections", *folders, "--label", "low")
        assert [row["folder"] for row in rows] == [marsh, marsh, "survey/wood"]
        assert all(Path(row["folder"], row["clip"]).is_file() for row in rows)
    assert bittern("history", "survey", "--format", "wide").stdout.splitlines() == [
        "site,label,y.1,y.2,y.3,y.4,y.5,effort_s.1,effort_s.2,effort_s.3,effort_s.4,effort_s.5",
        "marsh-01,high,1,0,NA,0,1,10.0,4.0,0.0,5.0,5.0",
        "marsh-01,low,1,0,NA,1,0,10.0,4.0,0.0,5.0,5.0",
        "wood,high,NA,NA,0,NA,NA,0.0,0.0,6.0,0.0,0.0",
        "wood,low,NA,NA,1,NA,NA,0.0,0.0,6.0,0.0,0.0",
    ]


def test_a_history_follows_the_verdicts_and_any_occasions(bittern, marsh):
    judge(marsh, 0, "wrong")
    judge(marsh, 3, "relabelled", "low")
    options = ["--label", "low", "--from", "2024-05-31T12:00", "--to", "2024-06-06T12:00"]
    rows = bittern.table("history", marsh, "--occasion", "2d", *options)
    assert [list(row.values())[2:] for row in rows] == [
        ["1", "2024-05-31T12:00:00", "14.0", "0", "0"],
        ["2", "2024-06-02T12:00:00", "0.0", "NA", "NA"],
        ["3", "2024-06-04T12:00:00", "10.0", "2", "1"],
    ]
    assert "100,000 occasions" in bittern.refusal("history", marsh, "--occasion", "1s")


def test_a_site_that_could_not_have_named_a_species_is_not_an_absence(bittern, replay, marsh):
    files = {"c/north/20240601_050000.wav": LOW, "c/south/20240601_050000.wav": NONE}
    replay("survey/cards", files, settings="detectors: {calls: {type: hilbert}}")
    for choice, expected in [
        ("--label=low", ["NA", "NA", "1"]),
        ("--source=calls", ["1", "0", "1"]),
    ]:
        rows = bittern.table("history", "survey", choice, "--to", "2024-06-01")
        assert [row["site"] for row in rows] == ["cards/north", "cards/south", "marsh-01"]
        assert [row["detected"] for row in rows] == expected


def test_recorders_that_listened_at_once_are_different_sites(bittern, replay):
    files = {"a/SM1_20240601_050000.wav": LOW, "a/SM2_20240601_050000.wav": NONE}
    for trial in ("survey/one", "survey/two"):
        replay(trial, files, "--station", "marsh")
    rows = bittern.table("history", "survey/one")
    assert [(r["site"], r["effort_s"], r["detected"]) for r in rows] == [
        ("marsh/SM1", "6.0", "1"),
        ("marsh/SM2", "4.0", "0"),
    ]
    assert len({row["site"] for row in bittern.table("history", "survey")}) == 4


def test_cards_that_had_the_same_path_get_a_table_each(bittern, replay):
    for samples in (LOW, scene(7, (4.1, 4.3, HIGH_HZ), seed=1)):
        replay("out", {"card/a.wav": samples})
    bittern("detections", "out", "--source", "tones", "--format", "audacity", "-o", "tables")
    labels = [path.read_text().split()[2] for path in Path("tables/card").iterdir()]
    assert sorted(labels) == ["high", "low"]


def test_a_relabelled_row_has_the_name_of_its_true_species(bittern, marsh):
    judge(marsh, 1, "relabelled", "low")
    rows = bittern.table("detections", marsh, "--verdict", "relabelled")
    assert [(row["label"], row["common_name"]) for row in rows] == [("high", "Common low")]
