"""Puts a card into a TFLite file, as metadata that other tools pass over, and saves it."""

import os
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import flatbuffers
import msgspec
import numpy as np
from ai_edge_litert import schema_py_generated as schema

from bittern.card import Card
from bittern.errors import BitternError
from bittern.model import BLANK_SEAL, CARD_KEY, SEAL_KEY, seal


def unpack(flatbuffer: bytes) -> Any:
    model = schema.ModelT.InitFromPackedBuf(flatbuffer, 0)
    for buffer in model.buffers:
        if buffer.offset > 1:  # Its bytes follow the flatbuffer, where packing would lose them.
            buffer.data = np.frombuffer(flatbuffer, np.uint8, buffer.size, buffer.offset)
            buffer.offset = buffer.size = 0
    return model


def pack(model: Any) -> bytes:
    size_bytes = sum(len(buffer.data) for buffer in model.buffers if buffer.data is not None)
    builder = flatbuffers.Builder(size_bytes + 2**20)
    builder.Finish(model.Pack(builder), file_identifier=b"TFL3")
    return bytes(builder.Output())


def add_buffer(model: Any, content: bytes) -> int:
    model.buffers.append(schema.BufferT(np.frombuffer(content, np.uint8)))
    return len(model.buffers) - 1


def with_card(flatbuffer: bytes, card: Card, attachments: Mapping[str, bytes] = {}) -> bytes:
    """These take the place of any metadata of the same names."""
    model = unpack(flatbuffer)
    entries = {**attachments, CARD_KEY: msgspec.json.encode(card), SEAL_KEY: BLANK_SEAL}
    kept = []
    for entry in model.metadata or []:
        if entry.name.decode(errors="replace") in entries:
            model.buffers[entry.buffer].data = None
        else:
            kept.append(entry)
    added = [schema.MetadataT(key, add_buffer(model, value)) for key, value in entries.items()]
    model.metadata = kept + added
    return seal(pack(model))


def check_report_destination(path: Path) -> None:
    check_destination(path, [".html"])
    if path.exists():
        with path.open("rb") as file:
            if b'<meta name="generator" content="Bittern">' not in file.read(1000):
                raise BitternError(f"The report would overwrite {path}, which is something else.")


def check_destination(path: Path, suffixes: Sequence[str] = (".tflite",)) -> None:
    """Before any long work."""
    if path.suffix.casefold() not in suffixes or path.is_dir():
        raise BitternError(f"The output's name must end in {suffixes[0]}, and '{path}' does not.")
    path.parent.mkdir(parents=True, exist_ok=True)
    if not os.access(path.parent, os.W_OK):
        raise BitternError(f"The folder '{path.parent}' cannot be written to.")


def save(content: bytes, path: Path) -> None:
    """An earlier file of that name stays whole until this one is."""
    partial = path.with_name(f".{path.name}.part")
    try:
        with partial.open("wb") as file:
            file.write(content)
            file.flush()
            os.fsync(file.fileno())
        partial.replace(path)
    finally:
        partial.unlink(missing_ok=True)
