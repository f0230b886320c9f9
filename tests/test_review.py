"""`bittern serve`: what it says, what it stores, and whom it answers."""

import base64
import io
import json
import shutil
import sqlite3
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from pathlib import Path

import numpy as np
import pytest
import scipy.stats
import soundfile

from alsa_rigs import SITE as LIVE
from alsa_rigs import SONG, microphone, periods, running, state
from bittern_tools.benchmark.alsa_file import PacedPipe
from bittern_tools.labels.folders import LabelReader
from bittern_tools.review import server
from bittern_tools.review.app import make_app
from bittern_tools.review.sifting import precision_by_score
from bittern_tools.review.survey import Survey
from rigs import Records, calls_at, wait_for
from scenes import BAT_RATE_HZ, HIGH_HZ, LOW_HZ, RATE_HZ, scene, sweeps

SITE = """
station: {timezone: Europe/Paris}
detectors: {calls: {type: hilbert}}
classifiers: {tones: {model: tones.tflite}}
triggers: [{when: {source: tones}, do: [audio: {before: 1s, after: 1s}]}]
"""
CALLS = scene(20, *[(2.1 + 4 * n, 2.3 + 4 * n, HIGH_HZ if n % 2 else LOW_HZ) for n in range(5)])
TOKEN = "correct horse battery"


def client(*folders, token=None):
    return make_app(Survey([Path(each) for each in folders or ["out"]]), token).test_client()


def items(page, query="order=oldest&verdict=any"):
    return page.get(f"/api/queue?{query}").json["items"]


def judge(page, item, verdict, label="", **options):
    return page.post(
        f"/{item['url']}/verdict", json={"verdict": verdict, "label": label}, **options
    )


@pytest.fixture
def page(bittern, write_audio):
    write_audio("card/20241020_050000Z.wav", CALLS)
    Path("site.yaml").write_text(SITE)
    bittern("replay", "card", "-c", "site.yaml", "-o", "out")
    return client()


def test_activity_is_by_the_local_clock_even_as_it_goes_back(page, bittern):
    Path("card/20241020_050000Z.wav").rename("card/20241027_005950Z.wav")
    bittern("replay", "card", "-c", "site.yaml", "-o", "autumn")
    page = client("autumn")
    activity = page.get("/api/activity").json
    assert [day["date"] for day in activity["days"]] == ["2024-10-27"]
    assert (activity["detections"][1:4], activity["listened_s"][1:4]) == ([0, 5, 0], [0, 20, 0])
    assert sum(page.get("/api/activity?source=tones&label=high").json["detections"]) == 2
    hour = 24 * activity["days"][0]["number"]
    assert [len(items(page, f"hour={hour + n}")) for n in (2, 3)] == [5, 0]


def test_a_live_run_shows_its_gaps(field):
    field.run(f"{SITE}audio: {{sample_rate_hz: {RATE_HZ}}}", 30, calls_at(5))
    field.clock.now_s += 600
    field.run(f"{SITE}audio: {{sample_rate_hz: {RATE_HZ}}}", 30)
    (report,) = client().get("/api/health").json
    ((_, length_s, cause),) = report["outages"]
    assert (cause, length_s) == ("stopped", pytest.approx(600, abs=5))
    assert sum(client().get("/api/activity").json["listened_s"]) == pytest.approx(60, abs=5)


def test_verdicts_are_stored_exported_and_trained_on(page, bittern):
    found = items(page)
    said = [
        ("right", ""),
        ("relabelled", "common LOW"),
        ("wrong", ""),
        ("relabelled", "=frog"),
        ("right", ""),
    ]
    for item, verdict in zip(found, said, strict=True):
        assert judge(page, item, *verdict).status_code == 200
    judge(page, found[4], "unreviewed")
    expected = [
        ("right", "low"),
        ("relabelled", "low"),
        ("wrong", ""),
        ("relabelled", "=frog"),
        ("", ""),
    ]
    for each in (page, client()):
        assert [(item["verdict"], item["true_label"]) for item in items(each)] == expected
        assert [item["url"] for item in items(each, "")] == [found[4]["url"]]

    by_label = (f"/api/activity?source=tones&label={label}" for label in ("low", "high"))
    assert [sum(page.get(query).json["detections"]) for query in by_label] == [3, 0]

    rows = bittern.table("precision", "out")
    assert [(r["label"], r["detections"], r["reviewed"], r["precision"]) for r in rows] == [
        ("high", "2", "2", "0.000"),
        ("low", "3", "2", "0.500"),
    ]
    recordings = LabelReader().read(Path("out"))
    assert [each.labels for each in recordings] == [("low",), ("low",), (), ("=frog",)]
    np.testing.assert_allclose(
        soundfile.read(recordings[1].path)[0], CALLS[92_000:108_000], atol=1e-4
    )

    Path("site.yaml").write_text(SITE.replace("after: 1s", "after: 2s"))
    bittern("replay", "card", "-c", "site.yaml", "-o", "out")
    assert [(item["verdict"], item["true_label"]) for item in items(client())] == expected


def test_a_false_call_within_a_true_one_is_not_taught_as_background(bittern, write_audio):
    write_audio("a.wav", scene(12, (2.1, 7.9, LOW_HZ), (4.1, 4.3, HIGH_HZ)))
    Path("site.yaml").write_text(SITE)
    bittern("replay", "a.wav", "-c", "site.yaml", "-o", "out")
    page = client()
    for item in items(page):
        judge(page, item, "right" if item["label"] == "low" else "wrong")
    assert [each.labels for each in LabelReader().read(Path("out"))] == [("low",), ("low",)]


def test_a_detectors_calls_are_shown_once_a_model_has_been_replaced(page, bittern):
    Path("site.yaml").write_text("{detectors: {calls: {type: hilbert}}, triggers: [{do: [audio]}]}")
    bittern("replay", "card", "-c", "site.yaml", "-o", "out")
    assert [item["source"] for item in items(client())] == ["calls"] * 5


def test_precision_has_wilsons_interval_and_weights_each_band_by_its_detections():
    counts = np.zeros((64, 4), int)
    counts[10], counts[8], counts[7], counts[6] = (
        (90, 9, 1, 0),
        (890, 2, 4, 4),
        (5, 0, 0, 0),
        (0, 1, 0, 0),
    )
    top, second, unreviewed, lowest = precision_by_score(counts)
    expected = scipy.stats.binomtest(9, 10).proportion_ci(method="wilson")
    assert (top.low, top.high, top.least, top.most) == pytest.approx((0.95, 1, *expected))
    assert second.from_here_up == pytest.approx((100 * 0.9 + 900 * 0.2) / 1000)
    assert (unreviewed.precision, lowest.precision, lowest.from_here_up) == (None, 1, None)


def test_verdicts_from_two_servers_at_once_are_all_kept(page):
    found, pages = items(page, "source=calls") + items(page), [page, client()]
    with ThreadPoolExecutor(4) as pool:
        answers = pool.map(
            lambda n: judge(pages[n % 2].application.test_client(), found[n], "wrong"), range(10)
        )
        assert {answer.status_code for answer in answers} == {200}
    assert sum(each["reviewed"] for each in client().get("/api/labels").json["found"]) == 10


def test_the_picture_and_the_sound_are_of_the_call_and_ultrasound_is_slowed(bittern, write_audio):
    write_audio(
        "bat.wav",
        sweeps(3, *[(1 + n / 10, 1.01 + n / 10, 46e3, 44e3) for n in range(5)]),
        BAT_RATE_HZ,
    )
    bittern("replay", "bat.wav", "-c", "bats", "-o", "out")
    page = client()
    item = items(page)[0]
    picture = page.get(f"/{item['url']}/picture").json
    shades = np.frombuffer(base64.b64decode(picture["shades"]), np.uint8).reshape(
        -1, picture["rows"]
    )
    first, last = (round(len(shades) * s / picture["length_s"]) for s in picture["span_s"])
    loudest_hz = shades[first:last].sum(axis=0).argmax() / picture["rows"] * picture["top_hz"]
    assert loudest_hz == pytest.approx(45_000, abs=1500)

    sound, rate_hz = soundfile.read(io.BytesIO(page.get(f"/{item['url']}/sound").data))
    assert np.abs(np.fft.rfft(sound)).argmax() * rate_hz / len(sound) == pytest.approx(
        4500, abs=150
    )
    assert page.get(f"/{item['url']}/sound", headers={"Range": "bytes=0-1"}).data == b"RI"


def test_nothing_outside_the_folder_is_given_out(page, write_audio):
    linked, redirected, deleted = items(page)[:3]
    write_audio("secret.wav", CALLS)
    first, _, third, *_ = sorted(
        Path("out/clips").rglob("*.wav"), key=lambda path: path.stat().st_mtime_ns
    )
    first.unlink()
    first.symlink_to(Path("secret.wav").resolve())
    third.unlink()
    with closing(sqlite3.connect("out/log.sqlite")) as log, log:
        log.execute("UPDATE clips SET path = '../secret.wav' WHERE start_sample = ?", [5 * RATE_HZ])
    for item in (linked, redirected, deleted):
        for part in ("clip", "sound", "picture", "video"):
            assert page.get(f"/{item['url']}/{part}").status_code == 404
    for path in (
        "/log.sqlite",
        "/page/../app.py",
        "/page/%2e%2e/app.py",
        "/clips/../../secret.wav",
    ):
        assert page.get(path).status_code == 404


@pytest.mark.parametrize(
    "headers",
    [
        {"Origin": "http://localhost:9"},
        {"Origin": "null"},
        {"Sec-Fetch-Site": "cross-site"},
        {"Content-Type": "text/plain"},
        {"Host": "rebound.invalid", "Origin": "http://rebound.invalid"},
    ],
)
def test_other_sites_cannot_write(page, headers):
    url, body = f"/{items(page)[0]['url']}/verdict", '{"verdict": "wrong"}'
    assert (
        page.post(
            url, data=body, headers={"Content-Type": "application/json"} | headers
        ).status_code
        == 403
    )
    assert not Path("out/review.sqlite").exists()


def test_a_token_guards_everything(page):
    item, guarded = items(page)[0], client(token=TOKEN)
    for path in ("/", "/?token=wrong", "/page/main.js", "/api/health", f"/{item['url']}/clip"):
        assert guarded.get(path).status_code == 401
    assert judge(guarded, item, "wrong").status_code == 401
    assert (
        guarded.get("/api/health", headers={"Authorization": f"Bearer {TOKEN}"}).status_code == 200
    )
    assert guarded.get("/", query_string={"token": TOKEN}).location == "/"
    assert judge(guarded, item, "wrong").status_code == 200


def test_bad_requests_get_a_reason(page):
    item = items(page)[0]
    for query in ("order=up", "skip=-1", "min_score=x", f"hour={10**30}"):
        assert page.get(f"/api/queue?{query}").status_code == 400
    assert page.get("/api/queue?site=1").status_code == 404
    for verdict, label in [
        ("maybe", ""),
        ("relabelled", " "),
        ("relabelled", "a\nb"),
        ("relabelled", "x" * 201),
    ]:
        assert judge(page, item, verdict, label).status_code == 400
    assert "choose one" in judge(page, item, "relabelled", "sinus purus").json["error"]


def test_the_page_follows_a_log_that_grows(page, bittern):
    shutil.copy("card/20241020_050000Z.wav", "card/20241028_120000Z.wav")
    judge(page, items(page)[0], "right")
    bittern("replay", "card", "-c", "site.yaml", "-o", "out")
    wait_for(lambda: len(items(page)) == 10)
    assert len(items(page, "verdict=right")) == 1


def test_beyond_loopback_a_token_is_made_up_or_must_be_long(page, bittern, monkeypatch):
    assert "12 characters" in bittern.refusal("serve", "out", "--token", "short")
    monkeypatch.setattr(server, "is_loopback", lambda _: False)
    monkeypatch.setattr(server, "_give_way", lambda: None)
    statuses = []

    class Probe:
        def __init__(self, app, **_):
            self.run = lambda: statuses.append(app.test_client().get("/").status_code)

    monkeypatch.setattr(server, "create_server", Probe)
    server.serve_folders([Path("out")], "127.0.0.1", 0, None)
    assert statuses == [401]


@pytest.mark.usefixtures("alsa")
def test_a_running_station_is_watched_and_reviewed_without_losing_a_sample(bittern):
    environment = microphone(b"", LIVE + "levels: 2s")
    Path("mic.raw").unlink()
    with (
        closing(PacedPipe(Path("mic.raw"), periods(np.tile(SONG, 2)))),
        running(environment, "out", "--for", "14s") as station,
    ):
        wait_for(lambda: state(bittern) == "listening" and Path("out/log.sqlite").exists())
        page = client()
        judge(page, wait_for(lambda: items(page))[0], "right")
        (report,) = page.get("/api/health").json
        while station.poll() is None:
            for item in items(page):
                assert judge(page, item, "right").status_code == 200
    under_db = np.frombuffer(base64.b64decode(report["picture"]["under_db"]), np.uint8)
    assert under_db.reshape(-1, 64).min(axis=0).argmin() in (7, 8)  # 1 kHz of 8
    assert report["status"]["level_db"] == pytest.approx(-36, abs=2)
    status = json.loads(bittern("status", "out", "--json").stdout)
    assert (status["listened_s"], status["gaps"]) == (14, 0)
    assert "problem" not in [notice["topic"] for notice in status["notices"]]
    assert bittern.table("detections", "out", "--verdict", "right")
    assert len(Records("out").query("SELECT * FROM levels")) == 7
    table = bittern("detections", "out", "--format", "raven", "--source", "tones").stdout
    assert all(Path(line.split("\t")[7]).is_file() for line in table.splitlines()[1:])
