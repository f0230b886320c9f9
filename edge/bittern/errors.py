"""The errors that users can mend. Each message is one sentence that says how."""

from collections.abc import Iterable
from difflib import get_close_matches


class BitternError(Exception):
    """A mistake in what the user supplied, shown without a traceback."""


class AudioError(BitternError):
    """One audio file cannot be analysed. A batch names it and goes on."""


def first_line(error: Exception) -> str:
    """Of a library's error, to stand within a sentence."""
    return str(error).strip().partition("\n")[0][:200].rstrip(".")


def suggest(word: str, choices: Iterable[str]) -> str:
    """The end of a sentence about an unknown word: the nearest choice, or else the choices."""
    by_folded = {choice.casefold(): choice for choice in choices}
    nearest = get_close_matches(word.casefold(), by_folded, n=1, cutoff=0.5)
    if nearest:
        return f"did you mean '{by_folded[nearest[0]]}'?"
    if not by_folded:
        return "there are none to choose from."
    shown = list(by_folded.values())
    return f"choose from {', '.join(shown[:16])}{' and more' if shown[16:] else ''}."
