"""`bittern soundscape`."""

import sys
from pathlib import Path

import click

from bittern_tools.options import (
    PATH,
    SOMETHING_FAILED,
    audio_argument,
    band_option,
    jobs_option,
    parsed_by,
    time_expansion_option,
    timezone_option,
)


@click.command()
@audio_argument
@click.option(
    "-o",
    "--output",
    type=PATH,
    default="soundscape",
    show_default=True,
    metavar="DIR",
    help="The folder for the tables and pictures.",
)
@click.option(
    "--every",
    "every_s",
    default="1min",
    show_default=True,
    callback=parsed_by("length_of_interval"),
    metavar="TIME",
    help="The length of audio in each row.",
)
@click.option(
    "--calibration",
    "calibration_db",
    callback=parsed_by("calibration"),
    metavar="DB",
    help="The sound pressure level that would read 0 dBFS.",
)
@click.option("--channel", type=click.IntRange(1, 32), metavar="N", help="Measure only this one.")
@band_option("--anthrophony", "anthrophony_hz", help="For NDSI.  [default: 1k 2k]")
@band_option("--biophony", "biophony_hz", help="For NDSI.  [default: 2k 11k]")
@band_option("--bioacoustic", "bioacoustic_hz", help="For the bioacoustic index.  [default: 2k 8k]")
@timezone_option
@time_expansion_option
@jobs_option
def soundscape(
    audio: tuple[str, ...],
    output: Path,
    every_s: float,
    calibration_db: float | None,
    channel: int | None,
    timezone: str | None,
    time_expansion: int | None,
    jobs: int | None,
    **bands: tuple[float, float] | None,
) -> None:
    """Long-term spectrograms, third-octave levels and acoustic indices.

    AUDIO may also be the folder of a station that logged its levels.
    """
    from bittern.config import Settings, with_timezone
    from bittern.extras import require_extra

    require_extra("analysis", "matplotlib")
    from bittern_tools.soundscape.indices import Bands
    from bittern_tools.soundscape.intervals import Request
    from bittern_tools.soundscape.report import Report

    zone = with_timezone(Settings(), timezone).station.zone if timezone else None
    chosen = Bands(**{name: band for name, band in bands.items() if band})
    report = Report(
        Request(every_s, channel, zone, time_expansion or 1, chosen), calibration_db, jobs
    )
    report.write(audio, output)
    if not report.has_read_all:
        sys.exit(SOMETHING_FAILED)
