"""The `locate` command."""

from pathlib import Path

import click

from bittern_tools.options import (
    PATH,
    SOMETHING_FAILED,
    audio_argument,
    jobs_option,
    time_expansion_option,
)


@click.command()
@audio_argument
@click.option(
    "--receivers",
    type=PATH,
    required=True,
    metavar="CSV",
    help="A table of file or channel, then x_m, y_m and z_m, with z upwards.",
)
@click.option(
    "-c",
    "--config",
    help="The settings or preset that finds the calls.  "
    "[default: clicks in water, bats from 192 kHz, otherwise birds]",
)
@click.option("--water", is_flag=True, help="The receivers are hydrophones.")
@click.option(
    "--sound-speed",
    type=click.FloatRange(250, 1700),
    metavar="M_S",
    help="In metres a second.  [default: 343, or 1500 in water]",
)
@click.option(
    "--receiver-error",
    type=click.FloatRange(0, 1000),
    metavar="M",
    help="How far off each receiver's position may be.  [default: 0.2% of the array's size]",
)
@click.option(
    "--heights",
    type=(float, float),
    metavar="LOW HIGH",
    help="The least and greatest z that a caller can have.",
)
@click.option("--plot", type=PATH, metavar="FILE", help="Draw the tracks, as PNG, SVG or PDF.")
@time_expansion_option
@jobs_option
def locate(
    audio: tuple[str, ...],
    receivers: Path,
    config: str | None,
    water: bool,
    sound_speed: float | None,
    receiver_error: float | None,
    heights: tuple[float, float] | None,
    plot: Path | None,
    time_expansion: int | None,
    jobs: int | None,
) -> None:
    """Print where each call came from, in a multichannel file or synchronised files, as CSV."""
    from bittern.extras import require_extra

    require_extra("analysis", "scipy")
    from bittern_tools.location.geometry import Medium
    from bittern_tools.location.table import Request, write_locations

    medium = Medium.of(water, sound_speed)
    request = Request(
        audio, receivers, config, medium, receiver_error, heights, time_expansion, jobs
    )
    if not write_locations(request, plot):
        raise click.exceptions.Exit(SOMETHING_FAILED)
