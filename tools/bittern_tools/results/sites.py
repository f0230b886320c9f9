"""Which recordings are of one site. A site cannot listen twice at once."""

from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

import numpy as np

from bittern.sources.folders import printable
from bittern.sources.start_time import name_prefix
from bittern_tools.console import warn
from bittern_tools.results.deployments import short_names
from bittern_tools.results.logged import LoggedPart

_TOLERATED_OVERLAP = 0.02  # Some recorders stamp their files early, and clocks go back.


class Place(NamedTuple):
    """From the coarsest way to tell recorders apart to the finest."""

    station: str
    deployment: Path
    folder: str
    series: str  # its files' names, without their times

    @classmethod
    def of(cls, deployment: Path, part: LoggedPart) -> Place:
        return cls(part.setup.station, deployment, part.folder, name_prefix(part.file))


class Sites:
    def __init__(self) -> None:
        self._spans_s: dict[Place, list[tuple[float, float]]] = {}

    def listened(self, place: Place, start_s: float, length_s: float) -> None:
        self._spans_s.setdefault(place, []).append((start_s, start_s + length_s))

    def names(self, deployments: list[Path]) -> dict[Place, str]:
        """A station is a site, or else a folder of audio, unless it holds several recorders."""
        of_deployment, names = short_names(deployments), dict[Place, str]()
        for station, places in _grouped(list(self._spans_s), 1).items():
            sites = list(self._split(places, 1 if station[0] else 3))
            folders = sorted({Path(place.folder) for place in places if place.folder})
            of_folder = short_names(folders) if len(folders) > 1 else {}
            for depth, site in sites:
                first = site[0]
                has_folders = (
                    len({p.folder for p in places if p.deployment == first.deployment}) > 1
                )
                is_needed = len(deployments) > 1 or not (first.station or has_folders)
                parts = [
                    first.station,
                    of_deployment[first.deployment] if is_needed else "",
                    of_folder.get(Path(first.folder), "") if has_folders else "",
                    first.series,
                ]
                names |= dict.fromkeys(site, printable("/".join(filter(None, parts[:depth]))))
        return names

    def _split(self, places: list[Place], depth: int) -> Iterator[tuple[int, list[Place]]]:
        for site in _grouped(places, depth).values():
            if not self._overlap(site):
                yield depth, site
            elif depth < len(Place._fields):
                yield from self._split(site, depth + 1)
            else:
                where = site[0].folder or site[0].deployment
                warn(f"Recordings of {where} overlap in time, and each counts.")
                yield depth, site

    def _overlap(self, places: list[Place]) -> bool:
        starts_s, ends_s = np.array(sorted(x for place in places for x in self._spans_s[place])).T
        twice_s = np.minimum(np.maximum.accumulate(ends_s)[:-1], ends_s[1:]) - starts_s[1:]
        return bool(twice_s.clip(0).sum() > _TOLERATED_OVERLAP * (ends_s - starts_s).sum())


def _grouped(places: list[Place], depth: int) -> dict[tuple[object, ...], list[Place]]:
    groups = defaultdict[tuple[object, ...], list[Place]](list)
    for place in places:
        groups[place[:depth]].append(place)
    return groups
