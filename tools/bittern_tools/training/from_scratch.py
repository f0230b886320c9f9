"""Learns a small int8 network from nothing but the user's audio."""

from collections.abc import Collection, Sequence
from functools import partial

import numpy as np
from msgspec.structs import replace

from bittern.card import Card
from bittern.errors import BitternError
from bittern.extras import require_extra
from bittern.native import decibels, window_features
from bittern_tools import console
from bittern_tools.evaluation.windows import Windows
from bittern_tools.labels.reading import Reader
from bittern_tools.packaging import with_card
from bittern_tools.training.examples import Examples
from bittern_tools.training.noises import made_up_background
from bittern_tools.training.spectrograms import channel_powers, read_spectrogram
from bittern_tools.training.survey import Surveyed, choose_features

MOST_FRAMES = 10_000_000  # 27 hours at 10 ms, which take 3 GB
_MOST_STEPS = 26_000
_SHARE_BEFORE_THE_CHECK = 0.35
_CALIBRATION_WINDOWS = 384
_WINDOWS_COMPARED = 32  # of each file


class FromScratch:
    def __init__(
        self,
        labelled: Sequence[Surveyed],
        noises: Sequence[Surveyed],
        labels: Sequence[str],
        reader: Reader,
        steps: int | None,
        seed: int,
    ) -> None:
        features = self._features = choose_features(labelled)
        self._labels, self._seed = labels, seed
        audio_s = sum(each.length_s for each in [*labelled, *noises])
        if audio_s > MOST_FRAMES * features.hop_s:
            limit = console.duration(MOST_FRAMES * features.hop_s)
            raise BitternError(
                f"There is more audio than training's limit of {limit} at this rate."
            )
        require_extra("train", "tensorflow", "keras")
        windows = sum(each.length_s for each in labelled) / features.window_s
        self._steps = steps or min(_MOST_STEPS, 2500 + 250 * len(labels) + round(3 * windows))
        self._steps_done = 0
        console.note(
            f"Training {console.count(len(labels), 'label')} on {console.duration(audio_s)} "
            f"of audio, for {self._steps:,} steps: {features.low_hz:.0f}-{features.high_hz:.0f} "
            f"Hz at {features.sample_rate_hz} Hz, in windows of {features.window_s:.3g} s."
        )
        read = partial(read_spectrogram, features=features)
        self._recordings, self._noises = (
            dict(
                reader.each(
                    [each.recording for each in some], lambda r: (r.path, read(r)), "Reading"
                )
            )
            for some in (labelled, noises)
        )
        self._made_up = made_up_background(features, seed)

        # TensorFlow takes seconds to load, so mistakes are reported first.
        from bittern_tools.training.network import Network

        self._network = Network(features, len(labels), seed)
        self._graph = b""

    def fit(self, held_out: Collection[str]) -> None:
        recordings, noises = (
            [spectrogram for path, spectrogram in some.items() if path not in held_out]
            for some in (self._recordings, self._noises)
        )
        seed = self._seed + self._steps_done
        examples = Examples(recordings, [noises, self._made_up], self._labels, self._features, seed)
        steps = (
            self._steps * _SHARE_BEFORE_THE_CHECK if held_out else self._steps - self._steps_done
        )
        with console.progress("Training for the check" if held_out else "Training on all") as show:
            self._network.fit(examples, max(1, round(steps)), show)
        self._steps_done += round(steps)
        self._graph = self._network.to_int8(examples.batch(_CALIBRATION_WINDOWS).windows)

    def describe(self, card: Card) -> Card:
        return replace(
            card, features=self._features, training=card.training | {"steps": self._steps}
        )

    def package(self, card: Card) -> bytes:
        return with_card(self._graph, card)

    def rounding_error(self, path: str, heard: Windows) -> float:
        length = self._features.window_frames
        powers, heard_bands = channel_powers(path, self._features)
        # The last window of a file may reach back, and the others lie on a grid.
        count = min(_WINDOWS_COMPARED, max(1, len(powers[0]) // length))
        windows = [
            window_features(decibels(power[number * length :][:length]), length, heard_bands)
            for power in powers
            for number in range(count)
        ]
        exact = self._network.scores(np.array(windows)).reshape(len(powers), count, -1).max(axis=0)
        return float(np.abs(exact - heard.scores[:count]).max())
