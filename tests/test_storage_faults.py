"""A card that is full, failing, slow or damaged, under a simulated station."""

import errno
import math
import os
import sqlite3
import subprocess
import threading
import time
from contextlib import closing, suppress
from pathlib import Path

import numpy as np
import pytest
import soundfile

from bittern.errors import BitternError
from bittern.outputs import archive, live_log
from bittern.outputs.archive import Archive
from bittern.outputs.audio_files import FlacFile, WavFile
from bittern.outputs.keeper import Keeper
from bittern.system.storage import check_output
from rigs import CALLS, calls_at
from scenes import RATE_HZ, tone_model

EVERY_2_S = calls_at(*np.arange(3, 2000, 2))
SHORT_CLIPS = CALLS.replace("after: 1s", "after: 1s, max_length: 10s")


@pytest.fixture(autouse=True)
def card_in_step(monkeypatch):
    """Simulated time outruns any card, so the core waits for each batch to be stored."""
    hand_over = Archive._hand_over

    def in_step(self, batch):
        hand_over(self, batch)
        while batch is not None and self._thread.is_alive() and not getattr(self, "stalled", False):
            if self._batches.empty() and self._busy_since_s == math.inf:
                break
            time.sleep(0.0002)

    monkeypatch.setattr(Archive, "_hand_over", in_step)


@pytest.fixture
def small_card(field, mount):
    field.folder = mount("card", "-t", "tmpfs", "-o", "size=8m", "tmpfs") / "out"
    return field.folder.parent


def fill(path):
    with suppress(OSError), path.open("wb", buffering=0) as file:
        while True:
            file.write(bytes(4096))


def clip_spans_s(field):
    rows = field.query("SELECT start_sample, end_sample FROM clips WHERE NOT deleted")
    return np.round(np.reshape(rows, (-1, 2)) / RATE_HZ, 1)


def test_a_full_card_stops_audio_but_not_the_log_and_deletes_nothing(field, small_card):
    (small_card / "notes.txt").write_bytes(bytes(3_000_000))
    seen = []
    field.at(200, lambda: seen.append(field.status()))
    field.at(250, (small_card / "notes.txt").unlink)
    field.run(SHORT_CLIPS, 300, EVERY_2_S)
    assert (seen[0].state, seen[0].problems[0][:16]) == ("listening", "The card is full")
    assert field.starts_s()[:145] == list(range(3, 293, 2))
    spans_s = clip_spans_s(field)
    assert spans_s[0, 0] == 2
    assert not ((spans_s > 120) & (spans_s < 245)).any()
    assert spans_s[-1, 1] > 260
    assert "card is full" in field.notices()
    field.assert_whole()


@pytest.mark.parametrize("full_from_s", [0, 25])
def test_a_card_filled_by_something_else_costs_no_detection(field, small_card, full_from_s):
    if full_from_s:
        field.at(full_from_s, lambda: fill(small_card / "other"))
        field.at(60, lambda: seen.append(field.starts_s()))
    else:
        fill(small_card / "other")
    seen = []
    field.at(70, (small_card / "other").unlink)
    field.run(SHORT_CLIPS, 100, EVERY_2_S)
    assert all(max(starts_s) > 50 for starts_s in seen)
    assert field.starts_s()[:48] == list(range(3, 99, 2))
    assert clip_spans_s(field)[-1, 1] > 95
    field.assert_whole()


@pytest.mark.parametrize("rule", ["delete_oldest", "delete_lowest_score"])
def test_deleting_touches_only_listed_clips_in_the_chosen_order(field, small_card, rule):
    (field.folder / "clips").mkdir(parents=True)
    (field.folder / "clips/mine.wav").write_bytes(bytes(3_000_000))

    def loud_first(uptime_s):
        tones = EVERY_2_S(uptime_s) - calls_at()(uptime_s)
        return EVERY_2_S(uptime_s) + (7 * tones if uptime_s < 10 else 0)

    field.run(SHORT_CLIPS + f"storage: {{when_full: {rule}}}", 300, loud_first)
    assert (field.folder / "clips/mine.wav").stat().st_size == 3_000_000
    (field.folder / "clips/mine.wav").unlink()
    spans_s = clip_spans_s(field)
    assert (spans_s[0, 0] == 2) == (rule == "delete_lowest_score")
    assert spans_s[-1, 1] > 295
    assert field.query(
        "SELECT count(*) > 10, sum(ended_by = 'card_full') FROM clips WHERE deleted"
    ) == [(1, 0)]
    assert not all(row.clip for row in field.detections())
    field.assert_whole()


@pytest.mark.parametrize("kind", ["wav", "flac"])
def test_a_daily_budget_holds_across_a_restart_and_starts_again_at_midnight(field, kind):
    field.clock.boot_time_s += 12 * 3600 - 100
    settings = SHORT_CLIPS.replace("max_length", f"format: {kind}, max_length")
    settings += "storage: {daily_budget: 600kB}"
    field.run(settings, 50, EVERY_2_S)
    field.run(settings, 100, EVERY_2_S)
    days = sorted((field.folder / "clips").glob("2027-*"))
    assert [sum(clip.stat().st_size for clip in day.iterdir()) for day in days] == pytest.approx(
        [6e5, 6e5], abs=35_000
    )
    assert len(field.detections()) >= 73
    field.assert_whole()


@pytest.mark.parametrize("code", [errno.EIO, errno.EROFS, errno.ENOSPC])
@pytest.mark.parametrize("kind", ["wav", "flac"])
def test_write_errors_are_reported_and_the_clip_is_mended(field, monkeypatch, code, kind):
    writer = {"wav": WavFile, "flac": FlacFile}[kind]

    def failing(self, samples, write=writer.write):
        if 20 < field.clock.now_s < 40:
            raise OSError(code, os.strerror(code))
        write(self, samples)

    monkeypatch.setattr(writer, "write", failing)
    seen = []
    field.at(35, lambda: seen.append(field.status()))
    field.run(CALLS.replace("after: 1s", f"after: 1s, format: {kind}"), 60, EVERY_2_S)
    assert (seen[0].state, os.strerror(code) in seen[0].problems[0]) == ("listening", True)
    assert field.effort() == [(0, None)]
    np.testing.assert_allclose(clip_spans_s(field), [[2, 18], [38, 60]], atol=2.5)
    assert field.query("SELECT ended_by FROM clips")[0] == ("interrupted",)
    field.assert_whole()


def test_a_card_that_is_read_only_for_a_while_costs_no_detection(field, small_card):
    def remount(mode):
        subprocess.run(["mount", "-o", f"remount,{mode}", small_card], check=True)

    field.folder.mkdir()
    remount("ro")
    seen = []
    field.at(20, lambda: seen.append(field.status()))
    field.at(30, lambda: remount("rw"))
    field.run(CALLS, 50, EVERY_2_S)
    assert seen[0].state == "listening"
    assert "Read-only" in " ".join(seen[0].problems)
    assert field.starts_s()[:23] == list(range(3, 49, 2))
    field.assert_whole()


def test_a_stalled_card_delays_nothing_and_loses_nothing(field, monkeypatch):
    monkeypatch.setattr(archive, "_STALLED_S", 0)
    moving, seen = threading.Event(), []
    moving.set()
    monkeypatch.setattr(os, "fsync", lambda descriptor: moving.wait(30))

    def stall(stalled):
        monkeypatch.setattr(Archive, "stalled", stalled, raising=False)
        moving.clear() if stalled else moving.set()

    field.at(10, lambda: stall(True))
    field.at(39, lambda: seen.append(field.status()))
    field.at(40, lambda: stall(False))
    field.run(CALLS, 60, EVERY_2_S)
    assert (seen[0].state, seen[0].problems) == ("listening", ["The card is not keeping up."])
    assert field.effort() == [(0, None)]
    np.testing.assert_allclose(clip_spans_s(field), [[2, 60]], atol=1.5)


def test_a_long_stall_costs_audio_and_says_so_but_costs_no_detection(field, monkeypatch):
    monkeypatch.setattr(archive, "_STALLED_S", 0)
    monkeypatch.setattr(archive, "_MOST_WAITING_AUDIO_BYTES", 300_000)
    moving = threading.Event()
    monkeypatch.setattr(os, "fsync", lambda descriptor: moving.wait(30))
    monkeypatch.setattr(Archive, "stalled", True, raising=False)
    field.at(40, lambda: (moving.set(), monkeypatch.setattr(Archive, "stalled", False)))
    field.run(CALLS, 60, EVERY_2_S)
    assert field.starts_s()[:29] == list(range(3, 60, 2))
    assert field.query("SELECT ended_by FROM clips")[0] == ("card_stalled",)
    assert clip_spans_s(field)[-1, 1] > 59
    field.assert_whole()


def test_nothing_is_deleted_unless_that_would_make_room(field, small_card):
    field.run(SHORT_CLIPS, 30, EVERY_2_S)
    field.run(SHORT_CLIPS + "storage: {when_full: delete_oldest, reserve: 8.3MB}", 30, EVERY_2_S)
    assert field.query("SELECT count(*), sum(deleted) FROM clips") == [(3, 0)]
    with pytest.raises(BitternError, match="more than the card"):
        field.run("storage: {reserve: 200GB}", 1)


def test_it_stops_for_a_restart_when_its_card_has_gone(field, small_card):
    field.at(10, lambda: subprocess.run(["umount", "--lazy", small_card], check=True))
    with pytest.raises(BitternError, match="unmounted"):
        field.run(CALLS, 30, EVERY_2_S)
    assert not list(small_card.iterdir())


def test_it_stops_for_a_restart_when_its_card_keeps_failing(field, small_card):
    field.folder.mkdir()
    subprocess.run(["mount", "-o", "remount,ro", small_card], check=True)
    with pytest.raises(BitternError, match="failed for ten minutes"):
        field.run(CALLS, 700)


def test_a_folder_on_a_card_that_is_not_mounted_is_refused(desk):
    Path("fstab").write_text(
        f"# cards\nroot / ext4\nLABEL=BITTERN {desk}/my\\040data exfat nofail\n"
    )
    check_output(Path("elsewhere"), Path("fstab"))
    with pytest.raises(BitternError, match="my data is not mounted"):
        check_output(Path("my data/marsh"), Path("fstab"))


def test_an_idle_hour_writes_next_to_nothing(field):
    sizes = []
    for uptime_s in (30, 3630):
        field.at(
            uptime_s,
            lambda: sizes.append({p.name: p.stat().st_size for p in field.folder.rglob("*")}),
        )
    field.run(CALLS + "classifiers: {tones: {model: tones}}", 3640)
    grown = {
        name: size - sizes[0][name] for name, size in sizes[1].items() if size != sizes[0][name]
    }
    assert list(grown) == ["log.sqlite-wal"]
    assert grown["log.sqlite-wal"] <= 12 * 3 * 4200
    assert field.status().listened_s == pytest.approx(3640, abs=2)


def zero_a_middle_page(content):
    return content[:16384] + bytes(4096) + content[20480:]


@pytest.mark.parametrize(
    "damage",
    [
        zero_a_middle_page,
        lambda content: content[:10_000],
        lambda content: bytes(60) + content[60:],
        lambda content: content.replace(b"CREATE TABLE", b"CREATE \xffABLE"),
        lambda content: content[:18] + b"\x09" + content[19:],
        lambda content: content[:47] + b"\x09" + content[48:],
    ],
    ids=["page", "truncated", "header", "schema", "write version", "schema format"],
)
def test_a_damaged_log_is_kept_aside_and_recording_goes_on(field, damage):
    field.run(CALLS, 10, calls_at(5))
    log = field.folder / "log.sqlite"
    damaged = damage(log.read_bytes())
    for number in (1, 2):
        log.write_bytes(damaged)
        field.run(CALLS, 10, calls_at(field.clock.now_s + 5))
        assert (field.folder / f"damaged-{number}-log.sqlite").read_bytes() == damaged
        assert field.starts_s() == [5]
        assert f"kept as damaged-{number}-log.sqlite" in field.notices()
    assert len(list((field.folder / "clips").rglob("*.wav"))) == 3


def test_a_newer_log_is_left_alone(field):
    field.run(CALLS, 2)
    with closing(sqlite3.connect(field.folder / "log.sqlite")) as log:
        log.execute("PRAGMA user_version = 2")
    with pytest.raises(BitternError, match="upgrade Bittern"):
        field.run(CALLS, 10)


def test_other_programs_locks_cost_nothing_and_double_nothing(field):
    field.folder.mkdir()
    with closing(sqlite3.connect(field.folder / "log.sqlite", isolation_level=None)) as other:
        field.at(10, lambda: other.executescript("BEGIN; SELECT count(*) FROM detections"))
        field.at(70, lambda: other.executescript("BEGIN IMMEDIATE"))
        field.at(95, lambda: seen.append(field.status()))
        field.at(100, other.rollback)
        seen = []
        field.run(CALLS, 120, EVERY_2_S)
    assert (seen[0].state, "locked" in seen[0].problems[0]) == ("listening", True)
    assert field.effort() == [(0, None)]
    assert field.starts_s()[:58] == list(range(3, 119, 2))
    field.assert_whole()


def test_rows_that_wait_for_the_log_are_bounded_and_their_loss_is_told(field, monkeypatch):
    monkeypatch.setattr(live_log, "MOST_WAITING_ROWS", 20)
    field.folder.mkdir()
    with closing(sqlite3.connect(field.folder / "log.sqlite", isolation_level=None)) as other:
        field.at(10, lambda: other.execute("BEGIN IMMEDIATE"))
        field.at(40, other.rollback)
        field.run(CALLS, 50, EVERY_2_S)
    assert any("Rows were lost" in line for line in field.said)


@pytest.mark.parametrize("kind", ["wav", "flac"])
def test_a_crash_across_midnight_leaves_a_clip_and_a_long_call_to_find(field, monkeypatch, kind):
    field.clock.boot_time_s += 12 * 3600 - 15
    hear, settings = (
        calls_at(10, length_s=30),
        CALLS.replace("after: 1s", f"after: 1s, format: {kind}"),
    )

    def crash():
        dying.setattr(Keeper, "store", lambda *_: None)
        dying.setattr(Keeper, "finish", lambda *_: None)
        raise KeyboardInterrupt

    field.at(20, crash)
    with monkeypatch.context() as dying, pytest.raises(KeyboardInterrupt):
        field.run(settings, 60, hear)
    field.run(settings, 1)

    (call,) = field.detections()
    assert (round(float(call.start_s)), float(call.end_s) > 15) == (10, True)
    assert call.clip.startswith("clips/2027-06-01/")
    audio, _ = soundfile.read(field.folder / call.clip, dtype="int16")
    assert len(audio) > 6 * RATE_HZ
    ((start,),) = field.query("SELECT start_sample FROM clips")
    heard = np.concatenate([hear(quarter / 4) for quarter in range(100)])[:, 0]
    np.testing.assert_array_equal(audio, heard[start : start + len(audio)])
    assert (field.status().listened_s > 18, field.status().gaps) == (True, 1)
    field.assert_whole()


def test_names_are_legal_and_distinct_on_exfat(field, mount, bittern):
    with Path("card.img").open("wb") as image:
        image.truncate(32 << 20)
    subprocess.run(["mkfs.exfat", "card.img"], check=True, capture_output=True)
    field.folder = mount("card", "-t", "exfat-fuse", "-o", "loop", "card.img") / "out"
    for labels in (["a/b", "x:y?"], ["Steller's Jay", "é" * 300], ["con.", "CON"]):
        field.model = tone_model(labels)
        settings = """
station: {name: "marsh: *north*"}
audio: {sample_rate_hz: 16000}
classifiers: {tones: {model: tones}}
triggers: [do: [audio: {before: 0s, after: 0s}], do: [audio: {before: 0s, after: 0s}]]
"""
        field.clock.now_s = 0
        low, high, hiss = calls_at(2.1, hz=1000), calls_at(5.1, hz=4000), calls_at()
        field.run(settings, 8, lambda s: low(s) + high(s) - hiss(s))  # noqa: B023
    assert len({path.casefold() for (path,) in field.query("SELECT path FROM clips")}) == 12
    field.assert_whole()
    assert len(bittern.table("detections", field.folder)) == 6
