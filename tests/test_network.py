"""MQTT and webhooks, against mosquitto and an HTTP server."""

import base64
import shutil
import sqlite3
import subprocess
from contextlib import closing
from itertools import cycle
from pathlib import Path

import pytest

from alsa_rigs import SONG, periods, running
from bittern.actions.outbox import Letter, Outbox
from bittern.config import parse_settings
from bittern.errors import BitternError
from bittern.outputs.log import insert
from bittern_tools.benchmark.alsa_file import PacedPipe, alsa_config
from rigs import Records, calls_at, wait_for
from scenes import HIGH_HZ, LOW_HZ, tone_model
from servers import Mosquitto, WebServer, certify
from tiers import by_tier, need

STATION = """
station: {name: marsh/01}
audio: {device: testmic, sample_rate_hz: 16000}
detectors: {calls: {type: hilbert}}
"""


@pytest.fixture(params=[WebServer, Mosquitto])
def server(request, desk):
    server = request.param()
    yield server
    server.stop()


def only(kind):
    return pytest.mark.parametrize("server", [kind], indirect=True)


def site(server, options="", when="{}", user="", path=""):
    url = f"{server.scheme}{'s' * server.tls}://{user}127.0.0.1:{server.port}{path}"
    link = f"links: {{base: {{type: {server.kind}, url: '{url}', {options} }} }}"
    return f"{STATION}{link}\ntriggers: [{{when: {when}, do: [send: base]}}]\n"


def fired(records):
    return [e for (e,) in records.query("SELECT event FROM triggers ORDER BY stream, start_sample")]


def outcomes(records):
    return dict(records.query("SELECT outcome, count(*) FROM actions GROUP BY 1"))


def test_a_message_says_what_was_heard(field, server):
    server.start()
    field.run(
        site(server, when="{label: low}") + "classifiers: {tones: {model: tones, overlap: 0}}",
        5,
        calls_at(2.1, hz=LOW_HZ),
    )
    (message,), (event,) = wait_for(lambda: server.messages), fired(field)
    assert message == {
        "type": "detection",
        "id": f"{event}-1-1",
        "event": event,
        "station": "marsh/01",
        "time_utc": "2027-06-01T12:00:02.000Z",
        "clock": "trusted",
        "rule": 1,
        "source": "tones",
        "label": "low",
        "common_name": "Common low",
        "scientific_name": "Sinus purus",
        "score": pytest.approx(1, abs=0.01),
        "channel": 1,
        "low_hz": 100,
        "high_hz": 7000,
        "text": "marsh/01: Common low (1.00) at 2027-06-01T12:00:02.000Z",
    }
    assert outcomes(field) == {"sent": 1}


def test_every_message_arrives_in_order_through_an_outage_and_kills(alsa, server):
    Path("site.yaml").write_text(site(server))
    environment, log = alsa_config(Path(), Path("pipe")), Records("out")

    def run_until(condition, then=lambda: None):
        with closing(PacedPipe(Path("pipe"), cycle(periods(SONG)))), running(environment):
            wait_for(condition)
            then()

    def lose_the_server():
        server.stop()
        wait_for(lambda: len(fired(log)) > len(server.messages) + 1)

    server.start()
    run_until(lambda: len(server.messages) >= 2, then=lose_the_server)
    for _ in range(by_tier(0, 1, 10)):
        before = len(fired(log))
        run_until(lambda before=before: len(fired(log)) > before)
    expected = [f"{event}-1-1" for event in fired(log)]
    assert len(server.messages) < len(expected)
    server.start()
    run_until(lambda: set(expected) <= {message["id"] for message in server.messages})

    unique = {message["id"]: message for message in server.messages}
    assert [each for each in unique if each in expected] == expected
    times = [message["time_utc"] for message in unique.values()]
    assert times == sorted(times)


def test_a_week_offline_loses_nothing(field, server):
    count = by_tier(20, 100, 1000)
    for day in range(7):
        field.clock.now_s = start_s = day * 86_400
        field.run(site(server), count + 2, calls_at(*(start_s + 1.5 + n for n in range(count))))
    assert outcomes(field) == {"waiting": 7 * count}
    server.start()
    field.at(field.clock.now_s + 2, lambda: wait_for(lambda: len(server.messages) == 7 * count, 99))
    field.run(site(server), 4)
    assert [message["event"] for message in server.messages] == fired(field)
    assert outcomes(field) == {"sent": 7 * count}
    with closing(sqlite3.connect("out/outbox.sqlite")) as outbox:
        assert outbox.execute("SELECT count(*) FROM messages").fetchone() == (0,)


@only(WebServer)
def test_a_full_outbox_drops_its_oldest_and_says_so(field, server):
    field.run(site(server, "outbox: 3"), 12, calls_at(2, 3, 4, 5, 6))
    assert "its oldest messages are dropped" in field.notices()
    server.start()
    field.run(site(server, "outbox: 3"), 2)
    assert [message["event"] for message in server.messages] == fired(field)[2:]
    assert outcomes(field) == {"dropped": 2, "sent": 3}


@only(WebServer)
@pytest.mark.parametrize("status", [307, 400, 401, 404, 429, 503])
def test_an_answer_that_could_change_keeps_the_message(field, server, status):
    server.answer = lambda _: status
    server.start()
    field.run(site(server, path="/hook"), 4, calls_at(2))
    assert outcomes(field) == {"waiting": 1}
    assert {path for path, _ in server.requests} == {"/hook"}


def test_a_label_that_is_turned_down_waits_and_holds_up_nothing_else(field, server):
    Path("acl").write_text("topic write bittern/+/detections/high\n")
    server.settings = f"allow_anonymous true\nacl_file {Path('acl').absolute()}"
    server.answer = lambda message: 200 if message.get("label") == "high" else 422
    server.start()
    low, high = calls_at(2.1, 4.1, hz=LOW_HZ), calls_at(6.1, hz=HIGH_HZ)
    settings = (
        site(server, "heartbeat: 1s", "{source: tones}")
        + "classifiers: {tones: {model: t, overlap: 0}}"
    )
    field.at(8, lambda: field.await_problem("turns some messages down"))
    field.run(settings, 10, lambda at_s: (low if at_s < 5 else high)(at_s))
    assert [message["label"] for message in wait_for(lambda: server.messages)] == ["high"]
    assert outcomes(field) == {"sent": 1, "waiting": 2}
    assert "turns some messages down" in field.notices()


def test_messages_for_a_link_that_was_renamed_are_reported(field, server):
    field.run(site(server), 4, calls_at(2))
    field.run(site(server).replace("base", "camp"), 4)
    assert "wait for a link 'base'" in field.notices()


@only(Mosquitto)
@pytest.mark.parametrize(
    ("label", "level"),
    [("a/b", "a%2Fb"), ("#", "%23"), ("$(reboot)+", "%24(reboot)%2B"), ("é\0\n%", "é%00%0A%25")],
)
def test_a_label_stays_one_level_of_its_topic(field, server, label, level):
    server.start()
    field.model = tone_model([label, "high"])
    settings = (
        site(server, when="{source: tones}") + "classifiers: {tones: {model: tones, overlap: 0}}"
    )
    field.run(settings, 4, calls_at(2.1, hz=LOW_HZ))
    assert wait_for(lambda: server.messages)[0]["label"] == label
    assert server.topics == [f"bittern/marsh%2F01/detections/{level}"]


def protect(server):
    certify()
    server.tls = True
    if isinstance(server, Mosquitto):
        program = need(shutil.which("mosquitto_passwd"), "mosquitto_passwd")
        subprocess.run([program, "-c", "-b", "users", "ecologist", "hunter/2"], check=True)
        server.settings = f"password_file {Path('users').absolute()}"
    server.start()


def all_that_was_written(field):
    files = [path.read_bytes() for path in field.folder.rglob("*") if path.is_file()]
    return b"".join([*files, *map(str.encode, field.said)])


@pytest.mark.parametrize(
    ("user", "options"),
    [
        ("ecologist:hunter%2F2@", ""),
        ("", "username: ecologist, password: hunter/2"),
        ("", "username: ecologist, password_file: password.txt"),
    ],
)
def test_credentials_go_by_tls_and_never_reach_the_log(field, server, user, options):
    protect(server)
    Path("password.txt").write_text("hunter/2\r\n")
    settings = site(server, f"ca_file: cert.pem, {options}", user=user, path="/hunter?key=hunter")
    field.run(settings, 4, calls_at(2))
    assert wait_for(lambda: server.messages)
    if isinstance(server, WebServer):
        ((path, headers),) = server.requests
        assert (path, headers["Idempotency-Key"]) == (
            "/hunter?key=hunter",
            server.messages[0]["id"],
        )
        assert base64.b64decode(headers["Authorization"].split()[1]) == b"ecologist:hunter/2"
    assert b"127.0.0.1" in all_that_was_written(field)
    assert b"hunter" not in all_that_was_written(field)
    assert b"ecologist" not in all_that_was_written(field)


def test_a_server_that_cannot_prove_who_it_is_gets_nothing(field, server):
    protect(server)
    field.at(3, lambda: field.await_problem("certificate is not trusted"))
    field.run(site(server, user="ecologist:hunter%2F2@"), 6, calls_at(2))
    assert not server.messages
    assert outcomes(field) == {"waiting": 1}
    assert "certificate is not trusted" in field.notices()
    assert b"hunter" not in all_that_was_written(field)


@pytest.mark.parametrize(
    "link",
    [
        "url: 'ftp://me:hunter@host'",
        "url: 'https://me:hunter/2@host'",
        "url: 'https://me:1#hunter@host'",
        "url: 'https://host/hunter 2'",
        "url: 'https://me:p@hunter#1@host'",
        "url: https://host, username: me, password: a,hunter",
        "url: https://host, username: me, password: *hunter",
        "url: https://host, username: me, password: !hunter ",
        "url: https://host, headers: {Key: hunteré}",
    ],
)
def test_a_mistake_in_a_secret_does_not_print_it(link):
    with pytest.raises(BitternError, match="line 1") as refusal:
        parse_settings(f"links: {{base: {{type: webhook, {link} }} }}")
    assert "hunter" not in str(refusal.value)


def test_a_heartbeat_tells_of_a_failing_card_without_waiting_its_turn(field, server, monkeypatch):
    def fail(*_):
        raise sqlite3.OperationalError("disk I/O error")

    server.start()
    field.at(5, lambda: wait_for(lambda: server.messages))
    field.at(70, lambda: monkeypatch.setattr("bittern.outputs.live_log.insert", fail))
    field.at(75, lambda: field.await_problem("disk I/O"))
    field.at(90, lambda: wait_for(lambda: len(server.messages) > 1))
    field.at(91, lambda: monkeypatch.setattr("bittern.outputs.live_log.insert", insert))
    field.run(site(server, "heartbeat: 1h", "{min_score: 200}"), 100, calls_at(10, 71))
    first, second = server.messages[:2]
    assert (first["type"], first["state"], first["problems"]) == ("heartbeat", "listening", [])
    assert first["free_bytes"] > 0
    assert (second["detections"], second["problems"]) == (
        2,
        ["The log cannot be written: disk I/O error."],
    )


@pytest.mark.parametrize("word", [b"SQLite", b"TABLE", b"earlier"])
def test_a_damaged_outbox_is_set_aside_and_a_new_one_keeps_what_follows(desk, word):
    with closing(Outbox(desk, ["base"])) as outbox:
        outbox.put("base", Letter("1", "earlier", b"{}"), most=5)
    path = Path("outbox.sqlite")
    path.write_bytes(path.read_bytes().replace(word, b"\xff" + word[1:]))
    outbox, letter = Outbox(desk, ["base"]), Letter("id", "topic", b"{}")
    outbox.put("base", letter, most=5)
    outbox.close()
    assert "damaged-outbox.sqlite" in outbox.problems[0]
    with closing(Outbox(desk, ["base"])) as reopened:
        assert reopened.oldest("base", with_its_topic=False) == [letter]


def test_a_locked_outbox_stops_no_message_and_catches_up(desk, monkeypatch):
    monkeypatch.setattr("bittern.actions.outbox._RETRY_S", 2)
    letters = [Letter(name, "topic", b"{}") for name in "cba"]
    with (
        closing(Outbox(desk, ["base"])) as outbox,
        closing(sqlite3.connect("outbox.sqlite")) as other,
    ):
        other.execute("BEGIN EXCLUSIVE")
        for letter in letters:
            outbox.put("base", letter, most=5)
        wait_for(lambda: any(outbox.problems))
        outbox.remove("base", outbox.oldest("base", with_its_topic=False))
    with closing(Outbox(desk, ["base"])) as reopened:
        assert reopened.oldest("base", with_its_topic=True) == letters[1:]


def test_an_outbox_that_was_locked_at_the_start_is_read_later(desk, monkeypatch):
    monkeypatch.setattr("bittern.actions.outbox._RETRY_S", 2)
    older, newer = (Letter(name, "topic", b"{}") for name in "ba")
    with closing(Outbox(desk, ["base"])) as outbox:
        outbox.put("base", older, most=5)
    with closing(sqlite3.connect("outbox.sqlite")) as other:
        other.execute("BEGIN EXCLUSIVE")
        outbox = Outbox(desk, ["base"])
        outbox.put("base", newer, most=5)
    outbox.close()
    assert outbox.oldest("base", with_its_topic=True) == [older, newer]
    assert not any(outbox.problems)
