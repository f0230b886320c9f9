"""What several commands take, and the statuses with which they end."""

from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

if TYPE_CHECKING:
    from bittern.setup import Setup

SOMETHING_FAILED = 1
USER_MISTAKE = 2

PATH = click.Path(path_type=Path)

audio_argument = click.argument("audio", nargs=-1, required=True)
folder_argument = click.argument("folder", type=PATH, metavar="DIR")
folders_argument = click.argument("folders", type=PATH, nargs=-1, required=True, metavar="DIR...")
config_option = click.option(
    "-c", "--config", default="birds", show_default=True, help="A settings file or a preset."
)
csv_option = click.option(
    "--format", type=click.Choice(["csv"], case_sensitive=False), default="csv", expose_value=False
)
output_option = click.option(
    "-o",
    "--output",
    type=PATH,
    required=True,
    metavar="DIR",
    help="The folder for the log and the clips.",
)
label_column_option = click.option(
    "--label-column", metavar="NAME", help="The column of Raven tables that holds the label."
)
jobs_option = click.option(
    "-j",
    "--jobs",
    type=click.IntRange(1, 256),
    metavar="N",
    help="Processes to run at once.  [default: up to one for each core]",
)
timezone_option = click.option(
    "--timezone",
    metavar="ZONE",
    help="The zone of times that files give without one, such as Europe/Paris or UTC+1.",
)
time_expansion_option = click.option(
    "--time-expansion",
    type=click.IntRange(1, 500),
    metavar="N",
    help="How many times slowed the files are that do not say, such as 10.",
)


def parsed_by(name: str) -> Callable[[click.Context, click.Parameter, str | None], Any]:
    """Reads an option as settings are read, by a parser that is imported only when it is needed."""

    def parse(context: click.Context, parameter: click.Parameter, text: str | None) -> Any:
        from bittern.config import values

        try:
            return None if text is None else getattr(values, name)(text)
        except ValueError as error:
            raise click.BadParameter(f"'{text}' {error}") from None

    return parse


def load_setup(config: str) -> Setup:
    from bittern.config import load_settings
    from bittern.setup import Setup

    return Setup.load(*load_settings(config))


def band_option(*names: str, help: str) -> Callable[[Callable[..., None]], Callable[..., None]]:
    def parse(context: click.Context, parameter: click.Parameter, texts: Any) -> Any:
        if not texts:
            return None
        low_hz = parsed_by("frequency")(context, parameter, texts[0])
        high_hz = parsed_by("band_top")(context, parameter, texts[1])
        if low_hz >= high_hz:
            raise click.BadParameter("it must go from a lower frequency to a higher one.")
        from bittern.config.values import check_band_units

        try:
            check_band_units(*texts)
        except ValueError as error:
            raise click.BadParameter(f"it {error}") from None
        return low_hz, high_hz

    return click.option(*names, nargs=2, callback=parse, metavar="LOW HIGH", help=help)
