"""The last few seconds of audio, from which a clip takes its pre-roll."""

from collections import deque

import numpy as np

from bittern.events import Samples


class Ring:
    """Holds the blocks that it is given, uncopied, from the sample `start` to `end`."""

    def __init__(self) -> None:
        self._blocks: deque[Samples] = deque()
        self.start = self.end = 0

    def append(self, samples: Samples) -> None:
        self._blocks.append(samples)
        self.end += len(samples)

    def restart(self, position: int) -> None:
        self._blocks.clear()
        self.start = self.end = position

    def forget_before(self, position: int) -> None:
        while self._blocks and self.start + len(self._blocks[0]) <= position:
            self.start += len(self._blocks.popleft())

    def read(self, start: int, end: int) -> Samples:
        if not self.start <= start < end <= self.end:
            raise IndexError(f"the ring holds {self.start}..{self.end}, not {start}..{end}")
        pieces = []
        block_end = self.end
        for block in reversed(self._blocks):
            block_start = block_end - len(block)
            if block_start < end:
                pieces.append(block[max(0, start - block_start) : end - block_start])
            if block_start <= start:
                break
            block_end = block_start
        return pieces[0] if len(pieces) == 1 else np.concatenate(pieces[::-1])
