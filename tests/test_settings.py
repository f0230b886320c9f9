from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from bittern.config import Settings, load_settings, parse_settings, preset_text
from bittern.config.reader import LARGEST_FILE_BYTES
from bittern.errors import BitternError

CLEAN = """\
station: {name: marsh-01, latitude: 43.12, longitude: 6.13, timezone: Europe/Paris}
audio: {device: "hw:CARD=UltraMic", sample_rate_hz: 48000, channels: 1}
detectors:
  calls:
    type: hilbert
    band_hz: [500, 8000]
    threshold_db: 12.5
classifiers:
  birds: {model: provence}
triggers:
  - when: {source: birds, label: Turmer_song, min_score: 0.7, count: 2, within: 10s}
    cooldown: 60s
    do:
      - audio: {before: 3s, after: 5s}
"""


def test_values_are_read_in_their_units():
    settings = parse_settings(CLEAN)
    (rule,) = settings.triggers
    assert settings.detectors["calls"].band_hz == (500, 8000)
    assert settings.station.position == (43.12, 6.13)
    assert (rule.when.labels, rule.when.within_s, rule.cooldown_s) == (("Turmer_song",), 10, 60)
    assert (rule.audio.before_s, rule.audio.after_s) == (3, 5)


@pytest.mark.parametrize(
    "typed",
    [
        CLEAN.replace("\n", "\r\n").encode("utf-8-sig"),
        CLEAN.encode("utf-16"),
        CLEAN.replace("type: hilbert", "Type: Hilbert").replace("station", "STATION"),
        CLEAN.replace("12.5", "12,5 dB").replace("[500, 8000]", "[0.5 kHz, 8k]"),
        CLEAN.replace("60s", "1 Min").replace("3s", "3000ms").replace("band_hz", "band-hz"),
        CLEAN.replace("Turmer_song", "[Turmer_song]").replace("- audio", "audio"),
        f"---\n# Marsh\n\nversion: 1\n{CLEAN}\n\n",
    ],
)
def test_settings_as_people_type_them_mean_the_same(typed):
    assert parse_settings(typed) == parse_settings(CLEAN)


@pytest.mark.parametrize("empty", ["", "# nothing\n", "station:\ndetectors:\ntriggers:\n"])
def test_a_section_left_out_is_empty(empty):
    assert parse_settings(empty) == Settings()


@pytest.mark.parametrize("name", ["007", "no", "1e3", "20:00"])
def test_text_stays_text(name):
    assert parse_settings(f"station: {{name: {name}}}").station.name == name


@pytest.mark.parametrize(
    ("right", "wrong", "message"),
    [
        ("threshold_db", "treshold_db", "line 7: .* did you mean 'threshold_db'"),
        ("classifiers", "classifier", "line 8: .* did you mean 'classifiers'"),
        ("after", "afer", "line 14: .* did you mean 'after'"),
        ("hilbert", "hilburt", "line 5: .* did you mean 'hilbert'"),
        ("    type: hilbert\n", "", "line 5: 'calls' needs a 'type'"),
        ("12.5", "loud", "line 7: .* not a number"),
        ("12.5", ".nan", "line 7: .* not a number"),
        ("12.5", "1,250", "line 7: .* decimals or thousands"),
        ("12.5", "1", "line 7: .* above 'hysteresis_db'"),
        ("12.5", "12\n    threshold_db: 9", "line 8: .* given twice"),
        ("[500, 8000]", "[8000, 500]", "line 6: .* low frequency to a higher"),
        ("[500, 8000]", "[2, 12]", "line 6: .* kilohertz"),
        ("[500, 8000]", "500", "line 6: .* takes 2 values"),
        ("[500, 8000]", "[500, 8000", "lines 6 to 7: this is not valid YAML"),
        ("0.7", "0,7", "line 11: .* write 0.7"),
        ("cooldown: ", "cooldown:\N{NO-BREAK SPACE}", "line 1.: .* non-breaking"),
        ("60s", "60", "line 12: .* with a unit"),
        ("60s", "-1s", "line 12: .* between 0s"),
        ("    cooldown", "\tcooldown", "line 12: .* tabs"),
        ("43.12", "143.12", "line 1: .* between -90 and 90"),
        ("latitude: 43.12, ", "", "line 1: give both"),
        ("Paris", "Pariss", "line 1: .* did you mean 'Europe/Paris'"),
        ("source: birds", "source: bird", "line 11: .* did you mean 'birds'"),
        ("source: birds", "source: calls", "line 11: .* only classifiers give labels"),
        ("0.7", "70", "line 11: .* between 0 and 1"),
        (", within: 10s", "", "line 11: 'count' needs a time"),
        ("model: provence", "model: provence, gate: call", "line 9: .* did you mean 'calls'"),
        ("model: provence", "", "line 9: 'birds' needs 'model'"),
        ("birds: {", "calls: {", "line 9: .* both a detector and a classifier"),
        ("station", "version: 2\nnovelty", "line 1: .* newer Bittern"),
    ],
)
def test_a_mistake_is_reported_with_its_line(right, wrong, message):
    with pytest.raises(BitternError, match=f"^site.yaml, {message}"):
        parse_settings(CLEAN.replace(right, wrong), "site.yaml")


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("#" * (LARGEST_FILE_BYTES + 1), "limit"),
        ("[" * 5000, "nested too deeply"),
        ("triggers: [" + "{}, " * 65 + "]", "limit of 64"),
        ("triggers: &loop [*loop]", "aliases"),
        (f"a: [&a [{'x,' * 999}], &b [{'*a,' * 60}], {'*b,' * 60}]", "aliases"),
        ("station: {name: Étang}".encode("cp1252"), "UTF-8"),
    ],
    ids=["size", "depth", "length", "loop", "aliases", "encoding"],
)
def test_limits(text, message):
    with pytest.raises(BitternError, match=message):
        parse_settings(text)


@given(
    st.integers(0, len(CLEAN)),
    st.integers(0, 12),
    st.text("{}[]:,-&*!?|>'\"#\n\t 0a.e", max_size=6),
)
def test_no_slip_of_the_keys_escapes_as_another_error(place, deleted, typed):
    try:
        outcome = parse_settings(CLEAN[:place] + typed + CLEAN[place + deleted :])
    except BitternError as error:
        outcome = str(error)
    assert isinstance(outcome, Settings) or outcome.startswith("settings, line")


@pytest.mark.parametrize(
    "preset", ["birds", "song", "primates", "whales", "bats", "mice", "clicks"]
)
def test_init_prints_a_file_that_means_what_the_preset_does(bittern, preset):
    Path("mine.yaml").write_text(bittern("init", preset).stdout)
    assert load_settings("mine.yaml")[0] == load_settings(preset)[0] != Settings()
    assert "#" in preset_text(preset)


def test_an_action_needs_no_options():
    bare, empty = (
        parse_settings(f"triggers: [do: [{action}]]") for action in ("audio", "audio: {}")
    )
    assert bare == empty
    assert bare.triggers[0].audio.before_s == 3


RULE = """
detectors: {calls: {type: energy}}
links: {base: {type: mqtt, url: "mqtt://example.org"}}
triggers:
  - do: %s
"""


@pytest.mark.parametrize(
    "typed",
    [
        "[video: {}, gpio: {pin: 17}, command: {run: [flash]}, send: {to: base}]",
        "{Video: , GPIO: 17, command: flash, send: base}",
    ],
)
def test_an_action_may_be_written_short_or_long(typed):
    short = "[video, gpio: 17, command: [flash], send: base]"
    assert parse_settings(RULE % typed) == parse_settings(RULE % short)


@pytest.mark.parametrize(
    ("do", "message"),
    [
        ("[vidoe]", "did you mean 'video'"),
        ("[mqtt]", "describe it under 'links'"),
        ("[send: bse]", "did you mean 'base'"),
        ("[video, video]", "one 'video' action"),
        ("[gpio]", "needs 'pin'"),
        ("[gpio: {pin: 17, pulse: 1s, hold: 1s}]", "not both"),
        ("[gpio: 17, gpio: {pin: 17, active: low}]", "both high and low"),
        ("[command: []]", "needs a program"),
        ("[send: {to: base, confirmed: yes}]", "have a 'confirm'"),
        ("[]\n    confirm: {source: brids}", "no detector or classifier 'brids'"),
        ("[]\n    when: {during: dayligth}", "did you mean 'daylight'"),
        ("[]\n    when: {during: daylight}", "latitude and longitude"),
        ("[photo]\n    when: {source: schedule}", "only audio and video"),
    ],
)
def test_a_mistake_in_a_trigger_is_named(do, message):
    with pytest.raises(BitternError, match=f"line [56]: .*{message}"):
        parse_settings(RULE % do)


def test_a_band_with_a_unit_at_only_one_end_is_refused_where_it_could_mean_both():
    def band_hz(text):
        return (
            parse_settings(f"detectors: {{a: {{type: energy, band_hz: {text}}}}}")
            .detectors["a"]
            .band_hz
        )

    assert [band_hz(text)[0] for text in ("[0, 8k]", "[50, 8kHz]", "[2Hz, 8kHz]")] == [0, 50, 2]
    with pytest.raises(BitternError, match="write 15Hz or 15kHz"):
        band_hz("[15, 120 kHz]")
