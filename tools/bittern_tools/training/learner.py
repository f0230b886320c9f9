"""What `train` needs of a way of learning."""

from collections.abc import Collection
from typing import Protocol

from bittern.card import Card
from bittern_tools.evaluation.windows import Windows


class Learner(Protocol):
    """It fits twice: without the held-out recordings, to be checked, and then with everything."""

    def fit(self, held_out: Collection[str]) -> None: ...

    def describe(self, card: Card) -> Card:
        """Adds what its models take, and how they are trained."""
        ...

    def package(self, card: Card) -> bytes:
        """The model as it now is."""
        ...

    def rounding_error(self, path: str, heard: Windows) -> float:
        """How far the station's scores for a file are from those that it trained with."""
        ...
