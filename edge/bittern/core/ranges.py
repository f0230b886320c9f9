"""Leaves out the species that a model's location filter does not expect here in this week."""

from collections.abc import Iterable, Iterator
from datetime import date

from bittern.core.almanac import Almanac
from bittern.events import Detection, Onset, Sound, Voice
from bittern.setup import Setup


def week_of(day: date) -> int:
    """BirdNET's week, from 1 to 48: four to a month, the last being the longest."""
    return 4 * (day.month - 1) + min(4, 1 + (day.day - 1) // 7)


class RangeFilter:
    def __init__(self, setup: Setup, almanac: Almanac) -> None:
        self._almanac = almanac
        self._filtered = {
            name: (setup.models[name], classifier.range_threshold)
            for name, classifier in setup.settings.classifiers.items()
            if classifier.range_filter
        }
        self._hidden: set[Voice] = set()

    def __bool__(self) -> bool:
        return bool(self._filtered)

    def keep(self, sounds: Iterable[Sound]) -> Iterator[Sound]:
        """A call is judged at its onset, so that all of its events stay or go together."""
        for sound in sounds:
            if type(sound) is Onset and not self._is_expected(sound):
                self._hidden.add(sound.voice)
            if sound.voice not in self._hidden:
                yield sound
            elif type(sound) is Detection:
                self._hidden.remove(sound.voice)

    def _is_expected(self, sound: Sound) -> bool:
        """With no position, anything is. With no sure date, whatever is there in any week."""
        almanac = self._almanac
        if sound.source not in self._filtered or not almanac.position:
            return True
        model, threshold = self._filtered[sound.source]
        by_week = model.range_scores(*almanac.position)[sound.label]
        time = almanac.local_time(sound.start)
        # A file's local time has the right date, though its zone is unknown.
        if time and almanac.anchor and (almanac.anchor.trusted or not time.tzinfo):
            return bool(by_week[week_of(time) - 1] >= threshold)
        return bool(by_week.max() >= threshold)
