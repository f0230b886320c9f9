"""A trigger: when it fires, and what it does. docs/settings.md explains them."""

from collections.abc import Iterator
from typing import Annotated

from msgspec import field

from bittern.config.actions import Action, AudioAction, PhotoAction, Signal, VideoAction
from bittern.config.field import Window
from bittern.config.section import Period, Problem, Section, Wait
from bittern.config.values import DECIBELS, Number


class Selector(Section, frozen=True, kw_only=True):
    """Chooses among sounds."""

    source: str | None = None
    labels: tuple[str, ...] = field(default=(), name="label")
    min_score: Annotated[float, Number(0, 200, DECIBELS)] | None = None


class Witness(Selector, frozen=True, kw_only=True):
    """Another sound, whose presence speaks for or against a call."""

    shorthand = "label"

    within_s: Wait = field(default=0, name="within")

    def problems(self) -> Iterator[Problem]:
        if not (self.source or self.labels):
            yield (), "say which sound is meant, by a 'source' or a 'label'."


class Condition(Selector, frozen=True, kw_only=True):
    count: Annotated[int, Number(1, 1000, whole=True)] = 1
    within_s: Period | None = field(default=None, name="within")
    during: tuple[Window, ...] = ()
    unless: Witness | None = None

    def problems(self) -> Iterator[Problem]:
        if self.count > 1 and self.within_s is None:
            yield ("count",), "'count' needs a time to count in, such as 'within: 10s'."


def waits_for_confirmation(rule_has_confirm: bool, confirmed: bool | None) -> bool:
    """`confirmed` is an action's own setting. A recording has none, and always waits."""
    return rule_has_confirm and confirmed is not False


class Rule(Section, frozen=True, kw_only=True):
    when: Condition = Condition()
    confirm: Witness | None = None
    cooldown_s: Period = field(default=0, name="cooldown")
    daily_cap: Annotated[int, Number(1, 1e6, whole=True)] | None = None
    do: tuple[Action, ...] = ()

    def action[Kind](self, kind: type[Kind]) -> Kind | None:
        return next((action for action in self.do if isinstance(action, kind)), None)

    def actions(self, confirmed: bool) -> dict[int, Action]:
        """By their place from 1: those that wait for `confirm`, or else those that do not."""
        return {
            place: action
            for place, action in enumerate(self.do, start=1)
            if confirmed
            == waits_for_confirmation(bool(self.confirm), getattr(action, "confirmed", None))
        }

    @property
    def audio(self) -> AudioAction | None:
        return self.action(AudioAction)

    @property
    def uses_camera(self) -> bool:
        return any(isinstance(action, VideoAction | PhotoAction) for action in self.do)

    @property
    def selectors(self) -> dict[tuple[str, ...], Selector]:
        """By the keys that lead to each."""
        every = {("when",): self.when, ("when", "unless"): self.when.unless}
        return {keys: each for keys, each in (every | {("confirm",): self.confirm}).items() if each}

    @property
    def has_memory(self) -> bool:
        return self.cooldown_s > 0 or self.when.count > 1 or self.daily_cap is not None

    def problems(self) -> Iterator[Problem]:
        for kind in (AudioAction, VideoAction, PhotoAction):
            if len(alike := [action for action in self.do if isinstance(action, kind)]) > 1:
                yield ("do",), f"a trigger takes one '{alike[0].name}' action."
        if not self.confirm and any(isinstance(a, Signal) and a.confirmed for a in self.do):
            yield ("do",), "'confirmed' needs the trigger to have a 'confirm'."
