"""`bittern discover`, and what `evaluate` and `train` make of its folder."""

import csv
import re
import shutil
from collections import Counter
from pathlib import Path

import numpy as np
import pytest
import soundfile
from sklearn.metrics import normalized_mutual_info_score

from bittern.errors import BitternError
from bittern_tools.discovery import discover
from bittern_tools.discovery.discover import Discovery, Request
from bittern_tools.evaluation.units import normalised_mutual_information
from bittern_tools.labels.annotations import read_raven
from bittern_tools.labels.reading import Reader
from scenes import RATE_HZ, scene

# Each unit's length, and its frequency at the start and the end.
UNITS = {
    "a": (0.08, 1000, 1000),
    "b": (0.06, 3000, 1500),
    "c": (0.12, 2000, 4000),
    "d": (0.05, 5000, 5000),
}
PHRASE = "aaabcd"


def unit(name, random, rate_hz=RATE_HZ):
    length_s, from_hz, to_hz = np.array(UNITS[name]) * random.normal(1, 0.015, 3)
    hertz = np.linspace(from_hz, to_hz, round(length_s * rate_hz))
    fade = np.minimum(1, 10 * np.hanning(len(hertz)))
    return random.uniform(0.03, 0.08) * fade * np.sin(2 * np.pi * np.cumsum(hertz) / rate_hz)


def song(seed, phrases=5, rate_hz=RATE_HZ, noise=0.001):
    random, calls, time_s = np.random.default_rng(seed), [], 0.6
    samples = scene(1.5 + 0.8 * phrases, rate_hz=rate_hz, noise=noise, seed=seed)
    for name in PHRASE * phrases:
        sound, first = unit(name, random, rate_hz), round(time_s * rate_hz)
        samples[first : first + len(sound)] += sound
        calls.append((time_s, time_s + len(sound) / rate_hz, name))
        time_s = calls[-1][1] + random.uniform(0.04, 0.06)
    return samples, calls


def table(path):
    with Path(path).open(encoding="utf-8") as file:
        return list(csv.DictReader(file))


@pytest.fixture
def songs(write_audio):
    rows = ["file,start_s,end_s,label"]
    for number in range(3):
        samples, calls = song(number)
        write_audio(f"songs/{number}.wav", samples)
        rows += (f"{number}.wav,{start_s},{end_s},{name}" for start_s, end_s, name in calls)
    Path("songs/events.csv").write_text("\n".join(rows))
    return table("songs/events.csv")


def labels_of(found):
    return "".join(found.names[number] for number in found.sounds["unit"])


@pytest.mark.parametrize("method", ["hdp-hmm", "gmm", "kmeans", "affinity"])
def test_each_method_finds_the_units_and_their_edges(songs, method):
    found = Discovery(Request(["songs"], method)).run()
    assert labels_of(found) == "".join(row["label"].upper() for row in songs)
    for edge in ("start_s", "end_s"):
        assert found.sounds[edge] == pytest.approx([float(row[edge]) for row in songs], abs=0.008)


def test_the_folder_has_the_songs_structure_and_a_new_song(bittern, songs):
    bittern("discover", "songs", "-o", "out")
    units = table("out/units.csv")
    assert list(units[0]) == ["file", "start_s", "end_s", "label"]
    assert (units[0]["file"], len(units)) == ("songs/0.wav", 90)
    names = table("out/names.csv")
    assert [(row["unit"], row["count"]) for row in names] == [
        ("A", "45"),
        ("B", "15"),
        ("C", "15"),
        ("D", "15"),
    ]
    assert float(names[2]["median_duration_s"]) == pytest.approx(0.12, abs=0.012)
    assert float(names[2]["median_gap_s"]) == pytest.approx(0.05, abs=0.012)
    counts = {row.pop("from"): list(map(int, row.values())) for row in table("out/transitions.csv")}
    assert (counts["A"], counts["D"]) == ([30, 15, 0, 0, 0], [12, 0, 0, 0, 3])
    assert counts["pause"] == [3, 0, 0, 0, 0]
    assert table("out/phrases.csv") == [{"phrase": "A+ B C D", "count": "15"}]
    (calls,) = read_raven(Path("out/raven/1.selections.txt")).values()
    assert "".join(call.label for call in calls) == PHRASE.upper() * 5

    sung = labels_of(Discovery(Request(["out/song.wav"])).run())
    assert re.fullmatch("(A+BCD)+A*B?C?", sung)
    assert not sung.startswith(PHRASE.upper() * 6)
    rows = bittern.table("evaluate", "songs", "--units", "out", "--format", "csv")
    assert {row["measure"]: float(row["value"]) for row in rows} == pytest.approx(
        {"labels": 4, "units": 4, "nmi": 0.92}, abs=0.08
    )


def test_the_report_fetches_nothing_and_keeps_a_files_name_as_text(bittern, write_audio):
    write_audio("=<script>.wav", song(0)[0])
    bittern("discover", "=<script>.wav", "-o", "out")
    page = Path("out/report.html").read_text()
    assert "<script" not in page
    assert {source[:5] for source in re.findall(r'src="([^"]*)', page)} == {"data:"}
    assert table("out/units.csv")[0]["file"] == "'=<script>.wav"
    assert Reader().labelled([Path("out")])[0].labels == ("A", "B", "C", "D")


def test_running_again_gives_the_same_and_never_loses_an_edit(bittern, songs):
    bittern("discover", ".", "-o", "out")
    bittern("discover", ".", "-o", "again")
    assert table("again/units.csv") == table("out/units.csv")
    first = {path: path.read_bytes() for path in Path("out").rglob("*.*")}
    bittern("discover", ".", "-o", "out")
    assert {path: path.read_bytes() for path in Path("out").rglob("*.*")} == first
    soundfile.write("quiet.wav", scene(2), RATE_HZ)
    assert "left as they are" in bittern("discover", "quiet.wav", "-o", "out", status=2).stderr
    Path("out/names.csv").write_text("unit,name\nA,intro\n")
    assert "names.csv holds work" in bittern.refusal("discover", "songs", "-o", "out")


def test_units_are_renamed_merged_and_dropped_in_a_table_as_a_spreadsheet_saves_it(
    bittern, songs, monkeypatch
):
    bittern("discover", "songs", "-o", "out")
    names = Path("out/names.csv").absolute()
    names.write_text(
        "\ufeffMy units\r\nUnit;Name\r\n\r\na;Background\r\nB;sweep\r\nC;Sweep \r\nD;\r\n"
    )
    monkeypatch.chdir("songs")
    recordings = Reader().labelled([names.parent])
    assert Counter(call.label for each in recordings for call in each.calls) == {
        "sweep": 30,
        "D": 15,
    }
    names.write_text("unit,name\nE,trill\n")
    with pytest.raises(BitternError, match=r"line 2: units\.csv has no unit 'E'"):
        Reader().labelled([names.parent])


@pytest.mark.parametrize("method", ["hdp-hmm", "gmm", "kmeans"])
def test_clips_that_are_already_cut_are_one_unit_each(write_audio, method):
    random = np.random.default_rng(0)
    for number, name in enumerate(PHRASE * 8):
        sound = np.pad(unit(name, random), 60)
        write_audio(f"clips/call{number}.wav", sound + random.normal(0, 0.001, len(sound)))
    found = Discovery(Request(["clips"], method)).run()
    assert labels_of(found) == PHRASE.upper() * 8
    assert [found.spelt(phrase) for phrase in found.phrases()] == ["A+ B C D"]


@pytest.mark.parametrize("method", ["hdp-hmm", "kmeans"])
def test_a_long_file_is_learnt_from_a_sample_and_loses_no_unit_between_pieces(
    write_audio, monkeypatch, method
):
    monkeypatch.setattr(discover, "_SAMPLE_FRAMES", 10_000)
    samples, calls = song(0, phrases=150)
    write_audio("long.wav", np.r_[scene(300, noise=0.001), samples])
    found = Discovery(Request(["long.wav"], method)).run()
    assert labels_of(found) == PHRASE.upper() * 150
    assert found.sounds["start_s"] == pytest.approx([300 + call[0] for call in calls], abs=0.01)


def test_files_of_mixed_rates_gains_and_channels_share_one_repertoire(write_audio):
    write_audio("a.wav", song(0)[0])
    write_audio(
        "b.wav", 5 * song(1, rate_hz=44_100, noise=0.001 * np.sqrt(44_100 / RATE_HZ))[0], 44_100
    )
    write_audio("c.wav", np.column_stack([song(2)[0], np.zeros(len(song(2)[0]))]))
    assert labels_of(Discovery(Request(["."])).run()) == PHRASE.upper() * 15


def test_a_song_with_no_noise_at_all_is_read(write_audio):
    write_audio("a.wav", song(0, noise=0)[0])
    assert labels_of(Discovery(Request(["a.wav"])).run()) == PHRASE.upper() * 5


@pytest.mark.parametrize("method", ["hdp-hmm", "gmm", "kmeans", "affinity"])
@pytest.mark.parametrize(
    "samples",
    [
        np.zeros(160_000),
        scene(30),
        np.cumsum(scene(30, noise=1e-4)),
        np.r_[np.zeros(80_000), scene(10)],
        scene(0.05, (0.01, 0.04, 1000)),
        scene(3, (1, 1.1, 1000)),
        np.ones(1),
        scene(40) * np.repeat(np.random.default_rng(0).lognormal(0, 1, 160), RATE_HZ // 4),
    ],
    ids=["silence", "hiss", "rumble", "dropout", "short", "one call", "one sample", "gusts"],
)
def test_no_unit_is_invented(write_audio, method, samples):
    write_audio("a.wav", samples, subtype="FLOAT")
    assert not Discovery(Request(["a.wav"], method)).run().names


def test_finding_nothing_says_so_and_a_bad_file_stops_no_others(bittern, write_audio):
    write_audio("in/a.wav", scene(5))
    Path("in/b.wav").write_text("not audio")
    done = bittern("discover", "in", "-o", "out", status=1)
    assert "Found no unit" in done.stdout
    assert "b.wav" in done.stderr
    assert table("out/units.csv") == []
    soundfile.write("in/b.wav", np.zeros(100), 192_000)
    assert "192000 Hz" in bittern.refusal("discover", "in", "-o", "out")


def test_a_few_long_whistles_do_not_blur_the_short_notes(write_audio):
    whistles = scene(
        4, *((start_s, start_s + 0.9, 6500) for start_s in (0.3, 1.5, 2.7)), noise=0.001
    )
    write_audio("a.wav", np.r_[song(0)[0], whistles])
    assert labels_of(Discovery(Request(["a.wav"])).run()) == PHRASE.upper() * 5 + "EEE"


def test_rare_units_are_kept_apart(write_audio):
    calls = [(0.3 * n, 0.3 * n + 0.08, 6500 if n % 2 else 600) for n in range(1, 11)]
    write_audio("a.wav", np.r_[song(0, phrases=60)[0], scene(3.5, *calls, noise=0.001)])
    assert labels_of(Discovery(Request(["a.wav"])).run()).endswith("D" + "EF" * 5)


def test_what_can_be_read_of_a_damaged_file_is_used(bittern, write_audio):
    path = write_audio("a.flac", song(0, phrases=30)[0])
    path.write_bytes(path.read_bytes()[: int(0.9 * path.stat().st_size)])
    done = bittern("discover", path, "-o", "out", status=1)
    assert done.stderr.count("damaged") == 1
    assert len(table("out/units.csv")) > 150


def test_a_project_that_is_copied_uses_its_own_audio(bittern, songs):
    bittern("discover", Path("songs").absolute(), "-o", "out")
    for name in ("songs", "out"):
        shutil.copytree(name, Path("copy", name))
    assert Path(Reader().labelled([Path("copy/out")])[0].path).samefile("copy/songs/0.wav")


def test_nmi_is_scikit_learns():
    random = np.random.default_rng(0)
    one = random.integers(5, size=500)
    other = np.where(random.random(500) < 0.7, one // 2, random.integers(7, size=500))
    assert normalised_mutual_information(Counter(zip(one, other, strict=True))) == pytest.approx(
        normalized_mutual_info_score(one, other, average_method="geometric")
    )
