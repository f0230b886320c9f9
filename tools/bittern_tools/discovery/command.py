"""The `discover` command."""

import time
from pathlib import Path

import click

from bittern_tools import console
from bittern_tools.options import PATH, SOMETHING_FAILED, audio_argument, parsed_by


@click.command()
@audio_argument
@click.option(
    "-o", "--output", type=PATH, required=True, metavar="DIR", help="The folder for the results."
)
@click.option(
    "--method",
    type=click.Choice(["hdp-hmm", "gmm", "kmeans", "affinity"], case_sensitive=False),
    default="hdp-hmm",
    show_default=True,
    help="A sticky HDP-HMM, an infinite Gaussian mixture, or the Hilbert detector's segments "
    "sorted by k-means or affinity propagation.",
)
@click.option(
    "--covariance",
    type=click.Choice(["EII", "VII", "EEI", "VEI", "EEE", "VEE", "VVV"], case_sensitive=False),
    help="For gmm: one family, in place of the best of all seven.",
)
@click.option(
    "--clips/--no-clips",
    default=None,
    help="Whether each file is one unit, already cut.  [default: as they seem]",
)
@click.option(
    "--band",
    type=(float, float),
    metavar="LOW HIGH",
    help="The frequencies to listen to, in hertz.  [default: where the sound is]",
)
@click.option(
    "--unit-length",
    "unit_s",
    callback=parsed_by("length_of_window"),
    metavar="TIME",
    help="Roughly how long a unit is, such as 80ms.  [default: measured]",
)
@click.option("--seed", type=click.IntRange(0, 2**32 - 1), default=0, metavar="N")
def discover(
    audio: tuple[str, ...],
    output: Path,
    method: str,
    covariance: str | None,
    clips: bool | None,
    band: tuple[float, float] | None,
    unit_s: float | None,
    seed: int,
) -> None:
    """Find the song units in recordings that have no labels."""
    from bittern.extras import require_extra

    if covariance and method != "gmm":
        raise click.UsageError("--covariance goes only with --method gmm.")
    require_extra("analysis", "scipy", "sklearn", "matplotlib", "jinja2")
    from bittern_tools.discovery.discover import Discovery, Request
    from bittern_tools.discovery.folder import REPORT, check_folder, write_folder
    from bittern_tools.discovery.scale import Wishes

    began = time.perf_counter()
    request = Request(audio, method, seed, covariance, Wishes(band, unit_s, clips))
    check_folder(output)
    discovery = Discovery(request)
    scale = discovery.scale
    console.note(
        f"Listening from {scale.low_hz:.0f} to {scale.high_hz:.0f} Hz, in frames of "
        f"{1000 * scale.hop_s:.2g} ms"
        + (", and taking each file for one unit (--no-clips does not)." if scale.are_clips else ".")
    )
    song = discovery.run()
    write_folder(song, seed, output)
    console.note(f"Took {console.duration(time.perf_counter() - began)}.")
    if song.names:
        console.say(f"Found {console.count(len(song.names), 'unit')}, by {song.learnt}:")
        rows = ((each.name, f"{each.sung:>7,}", f"{each.duration_s:7.3f} s") for each in song.units)
        console.write_table(list(rows))
        console.say(f"To see and hear them, open {output / REPORT}")
    elif len(song.sounds):
        console.say(
            f"Found no unit: {console.count(len(song.sounds), 'sound')}, but all noise or unalike."
        )
    else:
        console.say(
            "Found no unit: the audio is too short, or nothing in that band rises above the noise."
        )
    if discovery.unreadable:
        raise click.exceptions.Exit(SOMETHING_FAILED)
