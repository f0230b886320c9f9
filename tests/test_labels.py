"""Labelled folders, in every form in which people keep them."""

import shutil
from pathlib import Path

import pytest

from bittern.errors import BitternError
from bittern_tools.labels.annotations import kind_of, read_audacity, read_raven
from bittern_tools.labels.folders import LabelReader
from bittern_tools.labels.recording import Call, Recording
from bittern_tools.tables import MOST_COLUMNS, MOST_ROWS, TableRow, read_table
from scenes import LOW_HZ, scene

LABELS = "file,label\na.wav,wren\na.wav,owl\nsub/b.wav,\n"
EVENTS = "file,start_s,end_s,label\na.wav,0.5,1.25,Wren\na.wav,2,3,Unknown\n"
RAVEN = "Selection\tView\tChannel\tBegin Time (s)\tEnd Time (s)\tLow Freq (Hz)\tHigh Freq (Hz)"
WREN = Call(0.5, 1.25, "wren", (2000, 8000), channel=1)
SELECTION = "1\tSpectrogram 1\t1\t0.5\t1.25\t2000\t8000"

AS_SAVED = [
    str,
    lambda text: "\ufeff" + text.replace("\n", "\r\n"),
    lambda text: (
        text.replace(",", ";").replace("\t", ";").replace("0.5", "0,5").replace(".25", ",25")
    ),
    lambda text: text.replace(",", "\t").replace("\n", "\r"),
    lambda text: text.replace("\t", ","),
    lambda text: "Survey 2024,,\n\n" + text.replace("\t", ",").replace("\n", ",\n,,\n"),
    lambda text: text.replace("file,", "File, ").replace("start_s", "Start (s)"),
    lambda text: (
        text.replace("a.wav", '"A.WAV"').replace("sub/", ".\\sub\\").replace("wren", '"wren"')
    ),
]


@pytest.fixture
def read(write_audio):
    """Writes these files beside two recordings, and reads the folder."""

    def write_and_read(files, audio=("a.wav", "sub/b.wav"), **options):
        for name in audio:
            write_audio(f"set/{name}", scene(0.1))
        for name, text in files.items():
            Path("set", name).write_bytes(text.encode())
        return LabelReader(**options).read(Path("set"))

    return write_and_read


@pytest.mark.parametrize("save", AS_SAVED)
def test_tables_as_people_save_them_mean_the_same(read, save):
    calls = (Call(0.5, 1.25, "wren"), Call(2, 3, "Unknown"))
    assert read({"labels.csv": save(LABELS), "events.csv": save(EVENTS)}) == [
        Recording("set/a.wav", ("owl", "wren"), calls),
        Recording("set/sub/b.wav"),
    ]


@pytest.mark.parametrize("save", AS_SAVED)
@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("a.Table.1.selections.txt", f"{RAVEN}\tSpecies\n{SELECTION}\twren\n"),
        ("A.txt", "0.5\t1.25\twren\n\\\t2000\t8000\n"),
        ("a_labels.txt", "0.5\t1.25\twren\n\\\t2000\t8000\n\\\t1\t2\n"),
    ],
)
def test_annotations_as_people_save_them_mean_the_same(read, save, name, text):
    files = {name: save(text), "sub/b.txt": "", "README.txt": "Recorded:\n2024, Provence"}
    wren = WREN if "Table" in name else WREN._replace(channel=None)
    assert read(files) == [Recording("set/a.wav", ("wren",), (wren,)), Recording("set/sub/b.wav")]


def test_events_alone_give_the_classes(read, capsys):
    assert [each.labels for each in read({"events.csv": EVENTS})] == [("Unknown", "Wren")]
    assert "No label names 1 file, such as set/sub/b.wav" in capsys.readouterr().err


def test_folders_are_classes_as_in_birdnet_analyzer(read):
    folders = ["-wren", "Background", "NOISE", "owl, wren", "wren/site"]
    guesses = {"wren/site/a.BirdNET.selection.table.txt": f"{RAVEN}\tCommon Name\n{SELECTION}\tOwl"}
    found = read(guesses, audio=[f"{folder}/a.wav" for folder in folders])
    assert [each.labels for each in found] == [(), (), (), ("owl", "wren"), ("wren",)]


def test_a_class_folder_names_the_calls_that_are_timed_in_it(read):
    found = read({"wren/a.txt": "0.5\t1.25\t\n"}, audio=["noise/c.wav", "wren/a.wav", "wren/b.wav"])
    assert [(each.labels, each.calls) for each in found] == [
        ((), ()),
        (("wren",), (Call(0.5, 1.25, "wren"),)),
        (("wren",), ()),
    ]


@pytest.mark.parametrize("column", ["Annotation", "Species", "Common Name"])
def test_ravens_label_column_is_found_by_any_usual_name(read, column):
    table = f"{RAVEN}\tDelta Time (s)\t{column}\tNotes\n{SELECTION}\t0.75\twren\tfaint\n"
    assert read({"a.txt": table})[0].calls == (WREN,)


@pytest.mark.parametrize("columns", ["Species\tAnnotation", "Taxon\tAnnotation 2"])
def test_a_doubtful_label_column_is_asked_for(read, columns):
    files = {"a.txt": f"{RAVEN}\t{columns}\n{SELECTION}\twren\tsong\n"}
    with pytest.raises(BitternError, match=r"--label-column: (species|taxon) or annotation"):
        read(files)
    assert read(files, label_column=columns.split("\t")[0])[0].calls == (WREN,)


def test_a_table_with_only_a_header_says_that_nothing_was_heard(read):
    assert read({"a.txt": f"{RAVEN}\tSpecies"}) == [Recording("set/a.wav")]


def test_a_selection_that_is_listed_for_each_view_is_one_call(read):
    waveform = "1\tWaveform 1\t1\t0.5\t1.25\t0\t8000\twren\n"
    assert read({"a.txt": f"{RAVEN}\tSpecies\n{waveform}{SELECTION}\t\n"})[0].calls == (WREN,)
    only = read({"a.txt": f"{RAVEN}\tSpecies\n{waveform}"})
    assert only[0].calls == (WREN._replace(band_hz=None),)


def test_a_table_of_several_files_goes_out_and_comes_back(bittern, write_audio):
    write_audio("set/a.wav", scene(10.5))
    write_audio("set/b.wav", scene(10, (2.1, 2.4, LOW_HZ)))
    Path("site.yaml").write_text("classifiers: {tones: {model: tones.tflite}}")
    bittern("replay", "set", "-c", "site.yaml", "-o", "out")
    table = bittern("detections", "out", "--format", "raven").stdout
    row = dict(zip(*(line.split("\t") for line in table.splitlines()), strict=True))
    times_s = [float(row[name]) for name in ("Selection", "Begin Time (s)", "File Offset (s)")]
    assert times_s == [1, 12.5, 2]

    Path("set/all.txt").write_text(table.replace("set/b.wav", "D:\\Survey\\B.WAV"))
    assert LabelReader().read(Path("set")) == [
        Recording("set/b.wav", ("low",), (Call(2, 2.5, "low", (100, 7000), 1),))
    ]


def test_a_table_of_several_files_needs_its_offsets(read):
    rows = f"{SELECTION}\ta.wav\n{SELECTION.replace('1', '2', 1)}\tb.wav\n"
    with pytest.raises(BitternError, match=r"line 3: .* 'File Offset \(s\)'"):
        read({"all.txt": f"{RAVEN}\tBegin File\n{rows}"})


def test_audacitys_points_and_its_old_form_are_read(read):
    (recording,) = read({"a.txt": "1,5\t1,5\tone\n\\\t-1\t-1\n2\tanother\n"})
    assert recording.calls == (Call(1.5, 1.5, "one"), Call(2, 2, "another"))


@pytest.mark.parametrize(
    ("right", "wrong", "message"),
    [
        ("1.25", "soon", "line 2: 'soon' in 'end_s' is not a number"),
        ("1.25", "0.25", "line 2: this call ends before it starts"),
        ("1.25", "1,25", "line 2: this row has more cells"),
        ("start_s", "begin", "needs a header with the columns file, start_s, end_s"),
    ],
)
def test_a_mistake_in_a_table_is_reported_with_its_line(read, right, wrong, message):
    with pytest.raises(BitternError, match=message):
        read({"events.csv": EVENTS.replace(right, wrong)})


def test_every_missing_file_is_named_and_no_namesake_stands_in(read, capsys):
    found = read({"labels.csv": f"{LABELS}aa.wav,owl\nother/b.wav,owl\n"})
    assert [each.labels for each in found] == [("owl", "wren"), ()]
    first, second = capsys.readouterr().err.splitlines()
    assert "line 5: there is no audio file 'aa.wav'" in first
    assert first.endswith("did you mean 'a.wav'?")
    assert "line 6: there is no audio file 'other/b.wav'" in second


def test_one_table_among_class_folders_loses_no_class(read):
    found = read({"wren/a.txt": "0.5\t1.25\tWren\n2\t3\t\n"}, audio=["owl/a.wav", "wren/a.wav"])
    assert [(each.labels, len(each.calls)) for each in found] == [(("owl",), 0), (("wren",), 2)]
    with pytest.raises(BitternError, match="is that folder a class"):
        read({"wren/a.txt": "0.5\t1.25\tsong\n"}, audio=[])


def test_birdnets_guesses_give_way_to_a_persons_labels(read):
    guesses = f"{RAVEN}\tCommon Name\tSpecies Code\tConfidence\n{SELECTION}\tOwl\towl\t0.3"
    files = {
        "a.txt": "0.5\t1.25\twren",
        "a.BirdNET.results.txt": "0\t3\tDog\t0.3",
        "a.t.txt": guesses,
    }
    assert [each.labels for each in read(files, audio=["a.wav"])] == [("wren",)]


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("north/day.txt", "1\t2\twren"),
        ("south/day_two.txt", "1\t2\twren"),
        ("all.txt", f"{RAVEN}\tBegin Path\tSpecies\n{SELECTION}\tD:\\north\\day.wav\twren"),
    ],
)
def test_a_table_whose_audio_is_missing_is_not_given_to_another_file(read, capsys, name, text):
    files = {name: text, "south/day.txt": "", "north/night.txt": ""}
    assert [each.labels for each in read(files, audio=["north/night.wav", "south/day.wav"])] == [
        (),
        (),
    ]
    assert "there is no audio file" in capsys.readouterr().err


def test_an_event_takes_its_label_from_any_usual_column_or_its_files_only_class(read):
    assert read({"events.csv": EVENTS.replace("label", "Species")})[0].labels == ("Unknown", "Wren")
    files = {"labels.csv": "file,label\na.wav,wren", "events.csv": "file,start_s,end_s\na.wav,1,2"}
    assert read(files)[0].calls == (Call(1, 2, "wren"),)


@pytest.mark.parametrize("start", ["{0}\t{0}\t", "{0}\tSpectrogram 1\t1\t{0}\t{0}\t\t\t"])
def test_a_quotation_mark_between_tabs_is_text(read, start):
    labels = ['"chip', '"chip" call', 'chip"', "a;b, c"]
    rows = [start.format(number) + label for number, label in enumerate(labels)]
    (recording,) = read(
        {"a.txt": "\n".join([f"{RAVEN}\tSpecies"] * ("Spec" in start) + rows)}, ["a.wav"]
    )
    assert [call.label for call in recording.calls] == labels


def test_a_bad_first_row_of_a_label_track_is_not_taken_for_a_title(read):
    with pytest.raises(BitternError, match="line 1: 'n/a' in 'start'"):
        read({"a.txt": "n/a\t1\twren\n2\t3\twren"})


def test_every_real_annotation_file_loads_with_all_its_rows(data, write_audio):
    for path in sorted((data / "annotations").iterdir()):
        rows = [line for line in path.read_text().splitlines() if line[:1].isdigit()]
        is_raven = kind_of(path) == "raven"
        calls = read_raven(path)[""] if is_raven else read_audacity(path)
        assert len(calls) == len(rows), path.name
        labels = [[*row.split("\t"), ""][7 if is_raven else 2].strip() for row in rows]
        assert [call.label for call in calls] == labels, path.name

        write_audio(f"{path.stem}/{path.name.split('.')[0]}.wav", scene(0.1))
        shutil.copy(path, path.stem)
        (recording,) = LabelReader().read(Path(path.stem))
        assert set(recording.calls) == set(calls)


@pytest.mark.parametrize(
    "text", ["4000.5", "4000,5", "4,000.5", "4.000,5", "4 000,5", "4\N{NO-BREAK SPACE}000.5"]
)
def test_a_number_may_have_its_thousands_marked(text):
    assert TableRow(Path(), 1, {"high_hz": text}).number("high_hz") == 4000.5


@pytest.mark.parametrize(
    ("table", "x"),
    [
        ("x;y\n4,125;1", 4.125),
        ("x,y\n4.125,1", 4.125),
        ('x,y\n"4,125",1\n"0,5",1', 4.125),
        ("x;y\n4 125;1", 4125),
        ('x,y\n"4,125","4,126"', None),
        ("x;y\n4,125;4,126.5", None),
        ("x;y\n4,125;1\n0.5;1", None),
        ("x;y\n4.125;0,5", None),
    ],
)
def test_the_rest_of_a_table_says_whether_a_mark_is_for_decimals(tmp_path, table, x):
    (tmp_path / "a.csv").write_text(table)
    row, *_ = read_table(tmp_path / "a.csv", ["x", "y"])
    if x:
        assert row.number("x") == x
    else:
        with pytest.raises(BitternError, match="decimals or thousands"):
            row.number("x")


@pytest.mark.parametrize(
    ("more", "cause"), [("\n" * (MOST_ROWS + 1), "rows"), ("," * MOST_COLUMNS, "columns")], ids=len
)
def test_a_table_past_a_limit_is_refused(tmp_path, more, cause):
    (tmp_path / "a.csv").write_text(f"file,label{more}")
    with pytest.raises(BitternError, match=f"limit of .* {cause}"):
        read_table(tmp_path / "a.csv", ["file"])
