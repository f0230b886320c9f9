"""A model: one `.tflite` file that holds its graph, its card and a checksum of both."""

import hashlib
import os
import re
from functools import lru_cache
from importlib import resources
from pathlib import Path
from typing import Any

import msgspec
import numpy as np
from numpy.typing import ArrayLike, NDArray

from bittern.card import CARD_VERSION, Card
from bittern.errors import BitternError, suggest
from bittern.native import Graph, NativeError, SpectrogramPlan, Spectrograms

CARD_KEY = "bittern_card"
SEAL_KEY = "bittern_seal"
SPECTROGRAMS_KEY = "bittern_spectrograms"
RANGE_MODEL_KEY = "bittern_range_model"
_WEEKS = 48
# LiteRT runs a file with flipped weights as happily as a sound one, so a model holds the SHA-256
# of itself as it was with this blank in place. It is found without parsing a file that may be bad.
BLANK_SEAL = b"bittern-sha256:" + b"0" * 64
_SEAL = re.compile(rb"bittern-sha256:[0-9a-f]{64}")
LARGEST_MODEL_BYTES = 512 * 2**20


class _Versioned(msgspec.Struct):
    version: int


def _true_seal(flatbuffer: bytes) -> bytes:
    """Without a copy of the file, for which a small board may have no room."""
    digest, whole, done = hashlib.sha256(), memoryview(flatbuffer), 0
    for found in _SEAL.finditer(flatbuffer):
        digest.update(whole[done : found.start()])
        digest.update(BLANK_SEAL)
        done = found.end()
    digest.update(whole[done:])
    return f"bittern-sha256:{digest.hexdigest()}".encode()


def seal(flatbuffer: bytes) -> bytes:
    """Fills in the checksum of a file that holds a seal."""
    return _SEAL.sub(_true_seal(flatbuffer), flatbuffer)


def has_card(flatbuffer: bytes) -> bool:
    return bool(_SEAL.search(flatbuffer))


class Model:
    """Loaded and checked. Its graph runs one window at a time, so threads must not share it."""

    def __init__(self, flatbuffer: bytes, origin: str) -> None:
        if flatbuffer[4:8] != b"TFL3":
            raise BitternError(f"{origin} is not a TFLite model, or its start is damaged.")
        if not (seals := set(_SEAL.findall(flatbuffer))):
            raise BitternError(
                f"{origin} has no Bittern card: it is damaged, or else needs `bittern export`."
            )
        if seals != {_true_seal(flatbuffer)}:
            raise BitternError(f"{origin} is damaged (its checksum is wrong); copy it again.")
        try:
            self.graph = Graph(flatbuffer)
            self.card = _read_card(self.graph.metadata(CARD_KEY), origin)
            self.spectrograms = None
            if self.card.input == "birdnet":
                plan = self.graph.metadata(SPECTROGRAMS_KEY)
                self.spectrograms = Spectrograms(msgspec.msgpack.decode(plan, type=SpectrogramPlan))
            self.graph.check_fits(self.card, self.spectrograms)
        except (NativeError, msgspec.DecodeError) as error:
            raise BitternError(f"{origin} cannot be used as a model: {error}.") from error
        self.flatbuffer = flatbuffer
        self.origin = origin
        self.sha256 = hashlib.sha256(flatbuffer).hexdigest()
        self.range_scores = lru_cache(1)(self._range_scores)

    def scores(self, window: ArrayLike) -> NDArray[np.float32]:
        """For one window: its log-mel features, or else its samples."""
        features = self.spectrograms(window) if self.spectrograms else window
        return self.graph(features, self.card.output)

    def _range_scores(self, latitude: float, longitude: float) -> dict[str, NDArray[np.float32]]:
        """How likely each label is at this place, in each week. What is no species always is."""
        graph = Graph(self.graph.metadata(RANGE_MODEL_KEY))
        weeks = [graph([latitude, longitude, week + 1], "scores") for week in range(_WEEKS)]
        return {
            label.label: scores if label.scientific_name else np.ones_like(scores)
            for label, scores in zip(self.card.labels, np.transpose(weeks), strict=True)
        }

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
    return Model(read_model_file(path), str(path))


def read_model_file(path: Path) -> bytes:
    if path.stat().st_size > LARGEST_MODEL_BYTES:
        raise BitternError(f"{path} is over the {LARGEST_MODEL_BYTES >> 20} MB limit for a model.")
    return path.read_bytes()
