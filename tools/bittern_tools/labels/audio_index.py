"""Which audio file a table speaks of."""

import os
import re
from collections import defaultdict
from collections.abc import Sequence
from pathlib import Path, PurePosixPath
from typing import Self

from bittern.layout import CLIPS_FOLDER, LOG_NAME
from bittern.sources.folders import find_audio
from bittern_tools.console import warn

# What may come between a file's name and the end of its table's.
_TABLE_ENDING = re.compile(r"\.|[-_ ](labels?|annotations?|selections?|raven|audacity)\b")


class AudioIndex:
    """Finds the file that a table names, whatever its letter case, slashes or leading folders."""

    def __init__(self, names: dict[str, str]) -> None:
        """`names` has each file's path, by its path from the folder that holds them all."""
        self.names, self.paths = names, list(names.values())
        self._folders = {Path(path).parent for path in self.paths}
        self._by_name: defaultdict[str, list[str]] = defaultdict(list)
        self._by_stem: defaultdict[str, list[str]] = defaultdict(list)
        for name in self.names:
            self._by_name[PurePosixPath(name).name.casefold()].append(name)
            self._by_stem[PurePosixPath(name).stem.casefold()].append(name)

    @classmethod
    def of_folder(cls, folder: Path) -> Self:
        paths = find_audio([str(folder)], warn)
        if (folder / LOG_NAME).exists():
            paths = [path for path in paths if not Path(path).is_relative_to(folder / CLIPS_FOLDER)]
        return cls({Path(path).relative_to(folder).as_posix(): path for path in paths})

    @classmethod
    def of_files(cls, paths: Sequence[str]) -> Self:
        whole = [Path(path).parent.resolve() / Path(path).name for path in paths]
        folder = os.path.commonpath([each.parent for each in whole])
        return cls(
            {
                each.relative_to(folder).as_posix(): path
                for each, path in zip(whole, paths, strict=True)
            }
        )

    def find(self, written: str, beside: Path | None = None) -> str | None:
        """`beside` is the folder of a table that may have been written on another machine."""
        name = written.replace("\\", "/").removeprefix("./")
        if name in self.names and not beside:
            return self.names[name]
        folded, last = f"/{name.casefold()}", name.rpartition("/")[2].casefold()
        alike = self._by_name.get(last) or self._by_stem.get(last, [])
        if "/" not in name:
            return self._nearest(alike, beside)
        # A name that gives a folder means that one, and no namesake in another of ours.
        within = [each for each in alike if folded.endswith(f"/{each.casefold()}")]
        local = [each for each in alike if Path(self.names[each]).parent == beside]
        return self._nearest([max(within, key=len)] if within else local, None)

    def named_like(self, table: Path) -> str | None:
        """The file whose name this one's begins with: `a.wav` for `a.Table.1.selections.txt`."""
        name = table.name.casefold()
        stems = [name[: cut.start()] for cut in _TABLE_ENDING.finditer(name)]
        return self._nearest(
            next(filter(None, map(self._by_stem.get, stems[::-1])), []), table.parent
        )

    def _nearest(self, names: list[str], beside: Path | None) -> str | None:
        """Recorders at different sites give files the same names, so a table that lies among audio
        speaks only of that."""
        paths = [self.names[name] for name in names]
        if beside in self._folders:
            paths = [path for path in paths if Path(path).parent == beside]
        return paths[0] if len(paths) == 1 else None
