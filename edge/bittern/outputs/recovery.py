"""Finishes clips that a crash, a power cut or a failed write left half-written.

A live clip's plan is on the card from before its first sample until its row is in the log. So
whatever the moment of a crash, a plan that is still there says what remains to be done.
"""

import os
from contextlib import suppress
from pathlib import Path

import msgspec

from bittern.errors import AudioError
from bittern.events import Audio, ClipSaved
from bittern.layout import UNFINISHED_FOLDER
from bittern.outputs.audio_files import FlacFile, WavFile
from bittern.outputs.clip_plans import ClipPlan
from bittern.outputs.clips import OpenClip, partial_path
from bittern.sources.file import AudioFile

INTERRUPTED = "interrupted"


def plan_path(folder: Path, clip_path: str) -> Path:
    return folder / UNFINISHED_FOLDER / f"{Path(clip_path).name}.json"


def save_plan(folder: Path, plan: ClipPlan) -> None:
    path = plan_path(folder, plan.path)
    path.parent.mkdir(parents=True, exist_ok=True)
    with path.open("wb") as file:
        file.write(msgspec.json.encode(plan))
        file.flush()
        os.fsync(file.fileno())


def saved_plans(folder: Path) -> list[ClipPlan]:
    plans = []
    for path in sorted((folder / UNFINISHED_FOLDER).glob("*.json")):
        try:
            plans.append(msgspec.json.decode(path.read_bytes(), type=ClipPlan))
        except msgspec.DecodeError:
            path.unlink()  # It was never whole, so its clip was never begun.
    return plans


def recover(folder: Path, plan: ClipPlan) -> ClipSaved | None:
    """None if the clip has no audio."""
    partial, whole = partial_path(folder, plan), folder / plan.path
    if whole.exists():
        partial.unlink(missing_ok=True)
        with suppress(AudioError), AudioFile(str(whole)) as file:
            end = plan.ending(file.frames, INTERRUPTED)
            return ClipSaved(end, plan.path, whole.stat().st_size, plan.event)
        return None
    if not partial.exists() and not _spare(partial).exists():
        return None

    clip = OpenClip(folder, plan, _reopen(partial, plan))
    try:
        if clip.file.frames:
            saved = clip.cut_short(INTERRUPTED)
        else:
            saved = None
            clip.discard()
    finally:
        clip.close()
    _spare(partial).unlink(missing_ok=True)
    return saved


def _spare(partial: Path) -> Path:
    return partial.with_suffix(".cut")


def _reopen(partial: Path, plan: ClipPlan) -> WavFile | FlacFile:
    if plan.path.endswith(WavFile.suffix):
        return WavFile(partial, plan.audio, plan.guano, resume=True)
    # FLAC cannot be mended in place, so what still decodes is encoded again.
    if not _spare(partial).exists():
        partial.rename(_spare(partial))
    copy = FlacFile(partial, plan.audio, plan.guano)
    with suppress(AudioError), AudioFile(str(_spare(partial))) as file:
        for item in file:
            if isinstance(item, Audio):
                copy.write(item.samples)
    return copy
