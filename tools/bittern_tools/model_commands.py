"""The commands that make, score and inspect models. Each imports what it needs."""

import shlex
import sys
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from bittern_tools.options import (
    PATH,
    SOMETHING_FAILED,
    audio_argument,
    config_option,
    jobs_option,
    label_column_option,
    parsed_by,
    time_expansion_option,
)

if TYPE_CHECKING:
    from bittern.card import Place

_model_output = click.option(
    "-o", "--output", type=PATH, required=True, metavar="MODEL", help="The .tflite file to write."
)
_note = click.option("--note", default="", help="Text for the card, such as whose work this is.")


def _exit_unless(succeeded: bool) -> None:
    if not succeeded:
        sys.exit(SOMETHING_FAILED)


@click.command()
@audio_argument
@click.option("--model", default="provence", show_default=True, metavar="FILE")
@time_expansion_option
@jobs_option
def classify(
    audio: tuple[str, ...], model: str, time_expansion: int | None, jobs: int | None
) -> None:
    """Print each label's best score in each file, as CSV."""
    from bittern.model import load_model
    from bittern_tools.classify import write_scores

    _exit_unless(write_scores(audio, load_model(model), time_expansion or 1, jobs))


@click.command()
@click.argument("model", default="provence")
def card(model: str) -> None:
    """Print a model's card as JSON: its labels, how it was trained and how it scored."""
    import msgspec

    from bittern.model import load_model

    click.echo(msgspec.json.format(msgspec.json.encode(load_model(model).card)))


def _place(context: click.Context, _: click.Parameter, value: Any) -> Place | None:
    from bittern.card import Place

    return Place(*value) if value else None


@click.command()
@click.argument("data", nargs=-1, required=True, type=PATH)
@click.option(
    "--background",
    multiple=True,
    metavar="AUDIO",
    help="Sound that belongs to no class. May be repeated.",
)
@_model_output
@click.option(
    "--test",
    type=PATH,
    metavar="DATA",
    help="Labelled audio, not trained on, whose scores go in the card.",
)
@click.option(
    "--base", type=PATH, metavar="MODEL", help="Fit only a new last layer on this, such as BirdNET."
)
@label_column_option
@click.option(
    "--steps",
    type=click.IntRange(1, 1_000_000),
    metavar="N",
    help="Training steps.  [default: by the amount of data]",
)
@click.option("--seed", type=click.IntRange(0, 2**31), default=0, show_default=True, metavar="N")
@_note
@click.option(
    "--place",
    type=(str, click.FloatRange(-90, 90), click.FloatRange(-180, 180), click.FloatRange(0)),
    callback=_place,
    metavar="NAME LAT LON KM",
    help="Where the audio was recorded. A station further than KM from there is warned.",
)
def train(**options: Any) -> None:
    """Train an int8 model on labelled folders, check it, and write a report beside it."""
    from bittern_tools.training.train import Request, train_model

    _exit_unless(train_model(Request(command=shlex.join(["bittern", *sys.argv[1:]]), **options)))


@click.command()
@click.argument("source", type=PATH)
@click.option(
    "--labels", type=PATH, metavar="FILE", help="One label to a line, in the order of the outputs."
)
@_model_output
@click.option(
    "--sample-rate",
    "sample_rate_hz",
    callback=parsed_by("sample_rate"),
    metavar="HZ",
    help="Of the waveform that it takes.",
)
@click.option(
    "--window",
    "window_s",
    callback=parsed_by("length_of_window"),
    metavar="TIME",
    help="For a model that takes any length.",
)
@click.option("--like", metavar="MODEL", help="It takes the same log-mel features as this model.")
@click.option(
    "--outputs",
    type=click.Choice(["logits", "scores"], case_sensitive=False),
    help="[default: scores after a sigmoid or a softmax]",
)
@click.option("--threshold", type=click.FloatRange(0, 1), help="[default: 0.5, or BirdNET's 0.25]")
@click.option("--location-model", type=PATH, metavar="FILE", help="BirdNET's MData model.")
@click.option(
    "--calibrate",
    multiple=True,
    metavar="AUDIO",
    help="Typical audio, by which to make a Keras model int8.",
)
@_note
def export(**options: Any) -> None:
    """Make a Bittern model of a Keras or TFLite one, such as BirdNET."""
    from bittern_tools.exporting.export import Request, export_model

    export_model(Request(**options))


@click.command()
@click.argument("data", type=PATH)
@click.option("-c", "--config", help="A settings file or a preset.  [default: birds]")
@click.option("--model", metavar="FILE", help="Score this model: alone, or in the settings given.")
@click.option("--report", type=PATH, metavar="FILE", help="Also write the model's HTML report.")
@click.option("--units", type=PATH, metavar="DIR", help="Score what `bittern discover` wrote here.")
@click.option(
    "--format", "form", type=click.Choice(["text", "csv"], case_sensitive=False), default="text"
)
@label_column_option
@jobs_option
def evaluate(
    data: Path,
    config: str | None,
    model: str | None,
    report: Path | None,
    units: Path | None,
    form: str,
    label_column: str | None,
    jobs: int | None,
) -> None:
    """Score a model, a detector or discovered units on labelled audio."""
    from bittern_tools.evaluation import evaluate as work

    if units:
        if config or model or report:
            raise click.UsageError("--units goes with none of --config, --model and --report.")
        _exit_unless(work.evaluate_units(data, units, label_column, as_csv=form == "csv"))
        return
    setup = work.setup_to_evaluate(config, model)
    _exit_unless(work.evaluate(data, setup, label_column, report, as_csv=form == "csv", jobs=jobs))


@click.command()
@click.argument("data", type=PATH)
@config_option
@click.option(
    "-o", "--output", type=PATH, required=True, metavar="FILE", help="The settings to write."
)
@click.option("--detector", metavar="NAME", help="Which, if the settings have several.")
@label_column_option
@jobs_option
def tune(**options: Any) -> None:
    """Fit a detector's settings to labelled calls."""
    from bittern_tools.evaluation import tune as work

    _exit_unless(work.tune(**options))
