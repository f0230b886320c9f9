"""Commands and pins, and that nothing which hangs can hold up anything else."""

import json
import os
import signal
import socket
import sys
import threading
import time
from contextlib import closing
from itertools import cycle
from pathlib import Path

import pytest

from alsa_rigs import SONG, microphone, periods, running
from bittern.actions.pins import Pins
from bittern.config import GpioAction
from bittern.native import Listener
from bittern_tools.benchmark.alsa_file import PacedPipe, alsa_config
from rigs import Records, calls_at, wait_for
from scenes import LOW_HZ, tone_model
from servers import Device, Rak3172, WebServer

STATION = """
audio: {device: testmic, sample_rate_hz: 16000}
detectors: {calls: {type: hilbert}}
"""
# gpiozero's own stand-in for a chip, made to write down each change.
LOGGED_PINS = """
import os
from gpiozero.pins.mock import MockPin

def _change_state(pin, value, change=MockPin._change_state):
    with open(os.environ["PIN_LOG"], "a") as log:
        print(pin.info.name, int(value), file=log)
    return change(pin, value)

MockPin._change_state = _change_state
"""


def outcomes(records):
    return records.query("SELECT outcome, detail FROM actions ORDER BY rule, place")


def is_alive(pid):
    stat = Path(f"/proc/{pid}/stat")
    return stat.exists() and stat.read_text().rpartition(")")[2].split()[0] != "Z"


def command(*arguments, **options):
    return f"command: {json.dumps({'run': arguments} | options)}"


@pytest.mark.parametrize("label", ["$(touch owned)", "`touch owned`; a/b #", "-rf\n'é'"])
def test_a_label_reaches_a_command_and_a_file_name_only_as_text(field, label):
    field.model = tone_model([label, "high"])
    dump = "import json, os, sys; json.dump([sys.argv[1], dict(os.environ)], open('seen', 'w'))"
    run = command(sys.executable, "-c", dump, "$BITTERN_LABEL")
    rule = f"triggers: [{{when: {{source: tones}}, do: [audio, {run}]}}]"
    field.run(
        f"{STATION}classifiers: {{tones: {{model: tones}}}}\n{rule}", 5, calls_at(2.1, hz=LOW_HZ)
    )
    argument, environment = json.loads(Path("seen").read_text())
    (call,) = (row for row in field.detections() if row.label)
    assert (argument, environment["BITTERN_LABEL"]) == ("$BITTERN_LABEL", label)
    assert (environment["BITTERN_EVENT"], environment["BITTERN_TIME_UTC"]) == (
        call.event,
        call.time_utc,
    )
    assert call.event in call.clip
    assert not Path("owned").exists()
    field.assert_whole()


def test_a_command_that_overruns_is_ended_with_its_children_and_its_flood_is_cut(field):
    run = command("sh", "-c", "sleep 60 & echo $! > child; yes", timeout="0.5s")
    field.run(f"{STATION}triggers: [do: [{run}]]", 4, calls_at(2))
    ((outcome, detail),) = outcomes(field)
    assert outcome == "failed"
    assert detail.startswith("sh took over 0.5 s. y\ny")
    assert len(detail) < 1100
    wait_for(lambda: not is_alive(int(Path("child").read_text())))


def test_what_a_command_leaves_in_the_background_is_not_waited_for(field):
    run = command("sh", "-c", "sleep 60 & echo $!")
    field.run(f"{STATION}triggers: [do: [{run}]]", 4, calls_at(2))
    ((outcome, child),) = outcomes(field)
    assert is_alive(int(child))
    os.kill(int(child), signal.SIGKILL)
    assert outcome == "done"


def test_a_command_that_cannot_keep_up_has_a_bounded_queue(field, monkeypatch):
    monkeypatch.setattr("bittern.actions.dispatch._LAST_PATIENCE_S", 0)
    run = command("sleep", "60", timeout="1min")
    field.run(f"{STATION}triggers: [do: [{run}]]", 125, calls_at(*range(2, 122)))
    details = dict(field.query("SELECT detail, count(*) FROM actions GROUP BY 1"))
    assert details == {
        "sleep was ended as the station stopped.": 4,
        "The station stopped first.": 100,
        "sleep cannot keep up with its trigger.": 16,
    }


def test_a_detectors_action_does_not_wait_for_a_stuck_model(field, monkeypatch):
    unstuck = threading.Event()

    def feed(listener, samples, feed=Listener.feed):
        assert not listener.tallies() or unstuck.wait(30)
        return feed(listener, samples)

    monkeypatch.setattr(Listener, "feed", feed)
    field.at(5, lambda: (wait_for(Path("calls").exists), unstuck.set()))
    rules = [
        f"{{when: {{source: {source}}}, do: [audio, {command('sh', '-c', f'echo >> {source}')}]}}"
        for source in ("calls", "tones")
    ]
    settings = f"{STATION}classifiers: {{tones: {{model: tones}}}}\ntriggers: [{', '.join(rules)}]"
    field.run(settings, 10, calls_at(2.1, hz=LOW_HZ))
    assert Path("calls").read_text() == Path("tones").read_text() == "\n"
    assert field.query("SELECT count(*) FROM triggers JOIN actions USING (event, rule)") == [(2,)]
    assert field.status().clips == 2


def test_behind_its_reflexes_a_slow_model_still_sheds_windows(field, monkeypatch):
    def feed(listener, samples, feed=Listener.feed):
        before, sounds = listener.tallies(), feed(listener, samples)
        time.sleep(
            0.05
            * any(
                a.classified > b.classified for a, b in zip(listener.tallies(), before, strict=True)
            )
        )
        return sounds

    monkeypatch.setattr(Listener, "feed", feed)
    monkeypatch.setattr("bittern.core.load._SHED_ABOVE_S", 0.2)
    monkeypatch.setattr("bittern.core.load._SHED_UNTIL_S", 0.1)
    rule = "triggers: [{when: {source: calls}, do: [command: 'true']}]"
    field.run(f"{STATION}classifiers: {{tones: {{model: tones}}}}\n{rule}", 30, calls_at(2, 25))
    assert field.status().windows["tones"]["shed"] > 10
    assert outcomes(field) == [("done", "")] * 2


@pytest.fixture
def mock_pins(desk, monkeypatch):
    gpiozero = pytest.importorskip("gpiozero")
    from gpiozero.pins.mock import MockFactory

    monkeypatch.setattr(gpiozero.Device, "pin_factory", MockFactory())
    return gpiozero.Device.pin_factory


def levels(pin):
    return [bool(change.state) for change in pin.states]


@pytest.mark.parametrize("active", ["high", "low"])
def test_a_pulse_is_never_shorter_than_asked_and_the_pin_ends_inactive(field, mock_pins, active):
    pin, gpio = mock_pins.pin(17), f"gpio: {{pin: 17, pulse: 200ms, active: {active}}}"
    field.run(f"{STATION}triggers: [do: [{gpio}]]", 4, calls_at(2))
    assert levels(pin) == ([False, True, False] if active == "high" else [False, True, False, True])
    assert pin.states[-1].timestamp >= 0.2
    assert outcomes(field) == [("done", "")]


def test_a_held_pin_stays_active_while_calling_goes_on(field, mock_pins):
    pin, seen = mock_pins.pin(17), []
    field.at(4, lambda: (time.sleep(0.3), seen.append(pin.state)))
    field.at(9, lambda: seen.append(wait_for(lambda: not pin.state)))
    field.run(
        f"{STATION}triggers: [do: [gpio: {{pin: 17, hold: 0.1s}}]]", 10, calls_at(2, length_s=4)
    )
    assert seen == [True, True]
    assert levels(pin) == [False, True, False]


def test_a_hold_has_a_limit_and_a_pulse_does_not_cut_it_short(mock_pins):
    pin, stage = mock_pins.pin(17), (1, False)
    hold, pulse = GpioAction(pin=17, hold_s=0.1, max_length_s=0.5), GpioAction(pin=17, pulse_s=0.01)
    with closing(Pins([hold, pulse])) as pins:
        pins.fire(stage, hold)
        pins.fire(stage, pulse)
        wait_for(lambda: not pin.state)
    assert levels(pin) == [False, True, False]
    assert pin.states[-1].timestamp >= 0.5


@pytest.fixture
def logged_pins(mock_pins, monkeypatch):
    Path("site").mkdir()
    Path("site/sitecustomize.py").write_text(LOGGED_PINS)
    log = Path("pins.txt").absolute()
    log.touch()
    monkeypatch.setenv("PYTHONPATH", str(Path("site").absolute()))
    monkeypatch.setenv("GPIOZERO_PIN_FACTORY", "mock")
    monkeypatch.setenv("PIN_LOG", str(log))
    return lambda: log.read_text().splitlines()


@pytest.mark.parametrize("ending", [signal.SIGTERM, signal.SIGINT, signal.SIGABRT, signal.SIGKILL])
def test_a_pin_is_left_inactive_however_the_station_ends(alsa, logged_pins, ending):
    Path("site.yaml").write_text(f"{STATION}triggers: [do: [gpio: {{pin: 17, hold: 5min}}]]")
    environment = alsa_config(Path(), Path("pipe"))
    with closing(PacedPipe(Path("pipe"), cycle(periods(SONG)))), running(environment) as station:
        wait_for(lambda: logged_pins()[-1:] == ["GPIO17 1"])
        station.send_signal(ending)
        station.wait(20)
        wait_for(lambda: logged_pins()[-1] == "GPIO17 0")


def test_nothing_that_hangs_costs_a_sample_or_holds_up_another_action(alsa, bittern, monkeypatch):
    for program in ("rpicam-vid", "ffmpeg"):
        Path(program).write_text("#!/bin/sh\nexec sleep 60\n")
        Path(program).chmod(0o755)
    monkeypatch.setenv("PATH", f"{Path.cwd()}:{os.environ['PATH']}")
    with (
        socket.create_server(("127.0.0.1", 0)) as deaf,
        closing(Device("modem")),
        closing(Device("logger")) as logger,
    ):
        Path("site.yaml").write_text(f"""{STATION}
links:
  web: {{type: webhook, url: 'http://127.0.0.1:{deaf.getsockname()[1]}'}}
  broker: {{type: mqtt, url: 'mqtt://127.0.0.1:{deaf.getsockname()[1]}'}}
  radio: {{type: lorawan, port: modem}}
  logger: {{type: serial, port: logger}}
triggers:
  - do: [video, photo, command: [sleep, 60], send: web, send: broker, send: radio, send: logger,
         audio]
""")
        with (
            closing(PacedPipe(Path("pipe"), periods(SONG))) as pipe,
            running(alsa_config(Path(), Path("pipe")), "out", "--for", "6s") as station,
        ):
            wait_for(lambda: len(logger.lines) == 4)
            assert pipe.sent_s < 4.6, "the fifth call came before the fourth was told"
            assert station.wait(30) == 0
    records = Records("out")
    assert records.query("SELECT start_sample, end_sample, gap FROM effort") == [(0, 96_000, None)]
    assert records.query("SELECT start_sample, end_sample, medium FROM clips") == [
        (0, 96_000, "audio")
    ]
    rows = bittern.table("actions", "out")
    assert len(rows) == 6 * 8
    expected = ["not kept", "not kept", "failed", *["waiting"] * 3, "sent", "kept"]
    assert [row["outcome"] for row in rows[:8]] == expected


def test_what_is_missing_is_named_by_check_and_status_and_audio_goes_on(alsa, bittern):
    settings = f"""{STATION}
camera: /dev/no-such-camera
links: {{logger: {{type: serial, port: no-such-port}}}}
triggers: [do: [audio, video, command: flash --twice, send: logger, gpio: 17]]
"""
    environment = microphone(SONG.tobytes(), settings)
    said = bittern("check", "-c", "site.yaml", status=1, env=environment).stdout
    failed = [line.split()[1] for line in said.splitlines() if line.startswith("FAIL")]
    assert failed == ["camera", "pin", "command", "logger"]
    assert "as a list" in said

    def problems():
        if not Path("out/log.sqlite").exists():
            return []
        return json.loads(bittern("status", "out", "--json").stdout)["problems"]

    environment = alsa_config(Path(), Path("pipe"))
    with closing(PacedPipe(Path("pipe"), cycle(periods(SONG)))), running(environment) as station:
        assert "Listening.\n" in iter(station.stderr.readline, "")
        wait_for(lambda: Path("out/clips").exists() and len(problems()) == 4)
        assert "no-such-port" in " ".join(problems())
        station.terminate()
        assert station.wait(20) == 0
    Records("out").assert_whole()
    assert json.loads(bittern("status", "out", "--json").stdout)["clips"] == 1


def test_check_sets_nothing_off_unless_it_is_asked_to(alsa, bittern, logged_pins):
    server, modem = WebServer(), Rak3172()
    settings = f"""{STATION}
links:
  web: {{type: webhook, url: 'http://127.0.0.1:{server.port}'}}
  radio: {{type: lorawan, port: modem}}
triggers: [do: [gpio: 17, command: [touch, ran], send: web, send: radio]]
"""
    environment = microphone(SONG.tobytes(), settings)
    server.start()
    with closing(Device("modem", modem)):
        for fire in ([], ["--fire"]):
            said = bittern("check", "-c", "site.yaml", *fire, env=environment).stdout
            done = [
                "GPIO17 1" in logged_pins(),
                Path("ran").exists(),
                server.messages,
                modem.payloads,
            ]
            assert list(map(bool, done)) == [bool(fire)] * 4
    server.stop()
    assert "send radio: sent." in said
