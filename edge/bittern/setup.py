"""Settings joined to their models: everything on which a station's results depend."""

import hashlib
import math
from collections.abc import Iterator, Mapping
from pathlib import Path

from msgspec.structs import replace

from bittern.config import (
    SCHEDULE,
    AudioAction,
    Classifier,
    ClickDetector,
    Condition,
    Detector,
    EnergyDetector,
    HilbertDetector,
    RegionDetector,
    Rule,
    Selector,
    Settings,
    Signal,
)
from bittern.errors import AudioError, BitternError, suggest
from bittern.events import AudioFormat
from bittern.model import Model, load_model
from bittern.native import ClassifierPlan, DetectorPlan, Listener

_PROMPT_OVERLAP = 0.5


def complete(settings: Settings) -> Settings:
    """What can be settled only once the command line has had its say."""
    by_the_clock = any(window.follows_the_clock for window in settings.windows.values())
    if by_the_clock and not settings.station.zone:
        raise BitternError("The settings have times by the clock, so the station needs a timezone.")
    if settings.schedule and settings.keeps_nothing:
        # A schedule alone can only mean plain recording.
        keep_all = Rule(when=Condition(source=SCHEDULE), do=(AudioAction(),))
        return replace(settings, triggers=(keep_all,))
    return settings


class Setup:
    def __init__(
        self, settings: Settings, models: Mapping[str, Model], folder: Path = Path()
    ) -> None:
        """`models` has one for each classifier, by its name. Paths start from `folder`."""
        self.folder = folder
        self.settings = settings = complete(settings)
        self.models = dict(models)
        for name, classifier in settings.classifiers.items():
            if classifier.range_filter and not models[name].card.has_range_model:
                raise BitternError(
                    f"'{name}' has 'range_filter', but its model has no location model; "
                    "export BirdNET with --location-model."
                )
        for number, rule in enumerate(settings.triggers, start=1):
            for selector in rule.selectors.values():
                self._check_labels(number, selector)

        # Where a model's file lies changes nothing, so it is known by its content.
        by_content = {
            name: replace(classifier, model=models[name].sha256)
            for name, classifier in settings.classifiers.items()
        }
        described = replace(settings, classifiers=by_content).described().encode()
        self.fingerprint = hashlib.sha256(described).hexdigest()[:12]

    @classmethod
    def load(cls, settings: Settings, folder: Path = Path(), model: str | None = None) -> Setup:
        """Loads the settings' models from `folder`, or else `model` in their place."""
        classifiers = settings.classifiers
        if model is None:
            models = {name: load_model(each.model, folder) for name, each in classifiers.items()}
            return cls(settings, models, folder)
        if len(classifiers) > 1:
            raise BitternError("--model cannot tell which of the settings' classifiers to replace.")
        loaded = load_model(model)
        name = next(iter(classifiers), loaded.card.name)
        if name in settings.detectors | settings.groups:
            name += "_model"
        classifier = replace(classifiers.get(name, Classifier(model=model)), model=model)
        return cls(replace(settings, classifiers={name: classifier}), {name: loaded}, folder)

    def _check_labels(self, number: int, when: Selector) -> None:
        known = [
            label
            for name, model in self.models.items()
            if when.source in (None, name)
            for label in model.card.labels
        ]
        for wanted in sorted(set(when.labels) - {label.label for label in known}):
            species = [
                label.label
                for label in known
                if wanted.casefold()
                in (label.common_name.casefold(), label.scientific_name.casefold())
            ]
            advice = suggest(wanted, (label.label for label in known))
            if species:
                advice = f"write [{', '.join(species)}]."
            raise BitternError(
                f"Trigger {number} names '{wanted}', which is not among the labels that "
                f"`bittern card` lists; {advice}"
            )

    def warnings(self) -> Iterator[str]:
        if self.settings.keeps_nothing and not self.settings.levels:
            yield "The settings have no detector, classifier or schedule, so nothing will be kept."
        position = self.settings.station.position
        for model in self.models.values():
            if not (place := model.card.place):
                continue
            trained = f"The model '{model.card.name}' was trained in {place.name}"
            if position is None:
                yield f"{trained}, and is not a survey tool for elsewhere."
            elif (distance_km := place.distance_km(*position)) > place.radius_km:
                yield (
                    f"{trained}, {distance_km:,.0f} km from this station. It will miss or misname "
                    "species from elsewhere: train a model on local clips with `bittern train`."
                )

    def hears_nothing_at(self, rate_hz: int) -> bool:
        """Whether it has only detectors, and their bands are too high for audio at this rate."""
        detectors = self.settings.detectors.values()
        return bool(detectors) and not (self.models or any(d.band_at(rate_hz) for d in detectors))

    def listener(self, audio: AudioFormat, with_models: bool = True) -> Listener:
        channel = self.settings.audio.analyse_channel
        if channel is not None and channel > audio.channels:
            raise AudioError(f"the settings analyse channel {channel}, but it has {audio.channels}")
        detectors = [
            plan
            for name, detector in self.settings.detectors.items()
            if (plan := self._plan_detector(name, detector, audio.rate_hz))
        ]
        gates = {plan.name: place for place, plan in enumerate(detectors)}
        classifiers = [
            self._plan_classifier(name, gates) for name in self.settings.classifiers if with_models
        ]
        return Listener(audio, channel, detectors, classifiers)

    def _score_conditions(self, source: str) -> list[tuple[tuple[str, ...], float]]:
        """The labels and least score of each rule that looks at this source's scores."""
        return [
            (selector.labels, selector.min_score)
            for rule in self.settings.triggers
            for selector in rule.selectors.values()
            if selector.min_score is not None and selector.source in (None, source)
        ]

    def _plan_detector(self, name: str, detector: Detector, rate_hz: int) -> DetectorPlan | None:
        if not (band_hz := detector.band_at(rate_hz)):
            return None
        width_hz = band_hz[1] - band_hz[0]
        # How much noise flutters depends on bandwidth times smoothing. These defaults hold that
        # product, so that a threshold means the same for whales as for bats.
        resolution_hz, smoothing_s, echo_decay = width_hz, 0.0, 0.0
        match detector:
            case EnergyDetector():
                resolution_hz = min(width_hz, detector.resolution_hz or 3 * math.sqrt(width_hz))
                smoothing_s = min(1, 10 / resolution_hz)
            case HilbertDetector():
                smoothing_s = min(1, max(0.002, 6 / width_hz))
            case RegionDetector():
                resolution_hz = detector.resolution_hz or width_hz / 64
                smoothing_s = min(1, 1.5 / resolution_hz)
                echo_decay = detector.echo_decay_db_per_s or resolution_hz / 2
            case ClickDetector():
                echo_decay = detector.echo_decay_db_per_s
        if not isinstance(detector, ClickDetector) and detector.smoothing_s is not None:
            smoothing_s = detector.smoothing_s
        rises = bool(self._score_conditions(name))
        return DetectorPlan(name, detector, *band_hz, resolution_hz, smoothing_s, echo_decay, rises)

    def _usual_overlap(self, name: str) -> float:
        """A call that begins late in one window is often not named until the end of the next. That
        is too late for a pin or a message, and a small model can afford to look twice as often."""
        card = self.models[name].card
        is_awaited = any(
            isinstance(action, Signal)
            for rule in self.settings.triggers
            if name in self.settings.sources(rule.when)
            for action in rule.actions(confirmed=False).values()
        )
        return max(card.overlap, _PROMPT_OVERLAP * (is_awaited and card.input == "log_mel"))

    def _plan_classifier(self, name: str, gates: Mapping[str, int]) -> ClassifierPlan:
        classifier, model = self.settings.classifiers[name], self.models[name]
        card, conditions = model.card, self._score_conditions(name)
        thresholds = {label.label: label.threshold for label in card.labels}
        # A rule that asks for less than the card's threshold would otherwise never be told.
        for labels, min_score in conditions:
            for label in labels or thresholds:
                if label in thresholds:
                    thresholds[label] = min(thresholds[label], min_score)
        if classifier.threshold is not None:
            thresholds = dict.fromkeys(thresholds, classifier.threshold)

        overlap = self._usual_overlap(name) if classifier.overlap is None else classifier.overlap
        return ClassifierPlan(
            name=name,
            settings=classifier,
            graph=model.graph,
            spectrograms=model.spectrograms,
            output=card.output,
            features=card.features,
            stride_frames=max(1, round(card.features.window_frames * (1 - overlap))),
            labels=tuple(label.label for label in card.labels),
            thresholds=tuple(thresholds[label.label] for label in card.labels),
            gate=gates.get(classifier.gate or ""),
            report_rises=bool(conditions),
        )
