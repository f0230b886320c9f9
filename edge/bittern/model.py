"""A model: one `.tflite` file that holds its graph, its card and a checksum of both."""

import hashlib
import os
import re
from importlib import resources
from pathlib import Path
from typing import Any

import msgspec

from bittern.card import CARD_VERSION, Card
from bittern.errors import BitternError, suggest
from bittern.native import Graph, NativeError

CARD_KEY = "bittern_card"
SEAL_KEY = "bittern_seal"
# LiteRT runs a file with flipped weights as happily as a sound one, so a model holds the SHA-256
# of itself as it was with this blank in place. It is found without parsing a file that may be bad.
BLANK_SEAL = b"bittern-sha256:" + b"0" * 64
_SEAL = re.compile(rb"bittern-sha256:[0-9a-f]{64}")
LARGEST_MODEL_BYTES = 512 * 2**20


class _Versioned(msgspec.Struct):
    version: int


def seal(flatbuffer: bytes) -> bytes:
    """Fills in the checksum of a file that holds a seal."""
    blank = _SEAL.sub(BLANK_SEAL, flatbuffer)
    digest = hashlib.sha256(blank).hexdigest()
    return blank.replace(BLANK_SEAL, f"bittern-sha256:{digest}".encode())


class Model:
    """Loaded and checked. Its graph runs one window at a time, so threads must not share it."""

    def __init__(self, flatbuffer: bytes, origin: str) -> None:
        if flatbuffer[4:8] != b"TFL3":
            raise BitternError(f"{origin} is not a TFLite model, or its start is damaged.")
        if not _SEAL.search(flatbuffer):
            raise BitternError(
                f"{origin} has no Bittern card: it is damaged, or was not made by `bittern train`."
            )
        if seal(flatbuffer) != flatbuffer:
            raise BitternError(f"{origin} is damaged (its checksum is wrong); copy it again.")
        try:
            self.graph = Graph(flatbuffer)
            self.card = _read_card(self.graph.metadata(CARD_KEY), origin)
            self.graph.check_fits(self.card.features, len(self.card.labels))
        except (NativeError, msgspec.DecodeError) as error:
            raise BitternError(f"{origin} cannot be used as a model: {error}.") from error
        self.flatbuffer = flatbuffer
        self.origin = origin
        self.sha256 = hashlib.sha256(flatbuffer).hexdigest()

    def __reduce__(self) -> tuple[Any, ...]:
        return Model, (self.flatbuffer, self.origin)


def _read_card(text: bytes, origin: str) -> Card:
    version = msgspec.json.decode(text, type=_Versioned).version
    if version != CARD_VERSION:
        raise BitternError(f"{origin} has a card of version {version}; upgrade Bittern to use it.")
    card = msgspec.json.decode(text, type=Card)
    if len({label.label for label in card.labels}) < len(card.labels):
        raise BitternError(f"{origin} cannot be used as a model: its card names a label twice.")
    return card


def load_model(name: str, folder: Path = Path()) -> Model:
    """Loads a shipped model by name, or a file. A relative path starts from `folder`."""
    shipped = {
        file.name.removesuffix(".tflite"): file
        for file in resources.files("bittern.models").iterdir()
        if file.name.endswith(".tflite")
    }
    if file := shipped.get(name.casefold()):
        return Model(file.read_bytes(), name)
    path = folder / os.path.expanduser(name)  # noqa: PTH111 (Path raises for an unknown user)
    if not path.is_file():
        advice = "." if path.suffix else f", nor a shipped model; {suggest(name, shipped)}"
        raise BitternError(f"There is no model file '{path}'{advice}")
    if path.stat().st_size > LARGEST_MODEL_BYTES:
        raise BitternError(f"{path} is over the {LARGEST_MODEL_BYTES >> 20} MB limit for a model.")
    return Model(path.read_bytes(), str(path))
