"""`bittern measure`."""

import io
import sys
import warnings
from pathlib import Path
from typing import Any

import click

from bittern.errors import AudioError, BitternError
from bittern_tools import console
from bittern_tools.options import (
    PATH,
    SOMETHING_FAILED,
    audio_argument,
    band_option,
    jobs_option,
    label_column_option,
    parsed_by,
    time_expansion_option,
)

_SETS = ("shape", "spectrum", "voice", "clicks")
_EXISTING = click.Path(exists=True, dir_okay=False, path_type=Path)


def _sets(
    context: click.Context, parameter: click.Parameter, texts: tuple[str, ...]
) -> tuple[str, ...]:
    choice = click.Choice(_SETS, case_sensitive=False)
    names = {choice(name.strip(), parameter, context) for text in texts for name in text.split(",")}
    return tuple(name for name in _SETS if name in names) or _SETS[:2]


@click.command()
@audio_argument
@click.option(
    "--set",
    "sets",
    multiple=True,
    callback=_sets,
    metavar="NAMES",
    help=f"Any of {', '.join(_SETS)}.  [default: shape,spectrum]",
)
@click.option(
    "--calls",
    type=_EXISTING,
    metavar="TABLE",
    help="Detections as CSV, or a Raven or Audacity table.",
)
@click.option("-c", "--config", help="Find the calls with these settings, or this preset.")
@band_option("--band", "band_hz", help="Measure within this.  [default: each call's own box]")
@click.option(
    "--frame",
    "frame_size",
    type=click.Choice([2**n for n in range(6, 14)]),
    metavar="SAMPLES",
    help="The spectrogram's frame, a power of two.  [default: by the rate and the pitch]",
)
@band_option("--pitch", "pitch_hz", help="Where the fundamental may lie.  [default: by the call]")
@click.option(
    "--formant-ceiling",
    "formant_ceiling_hz",
    callback=parsed_by("formant_ceiling"),
    metavar="HZ",
    help="Five formants are sought under this.  [default: 5500]",
)
@click.option(
    "--reference",
    type=_EXISTING,
    metavar="CSV",
    help="A click's spectrum at its source, for range.",
)
@click.option(
    "--water-temperature", type=click.FloatRange(-2, 35), default=10, show_default=True, metavar="C"
)
@click.option("--scalogram", type=PATH, metavar="PNG", help="Draw this, in place of the table.")
@click.option(
    "--rhythm",
    type=PATH,
    metavar="PNG",
    help="Draw the duty cycle and its rhythm, and print the series.",
)
@click.option(
    "--span",
    "span_s",
    type=(click.FloatRange(0, 1e9),) * 2,
    metavar="START END",
    help="The seconds to draw.",
)
@label_column_option
@time_expansion_option
@jobs_option
def measure(
    audio: tuple[str, ...], scalogram: Path | None, rhythm: Path | None, **options: Any
) -> None:
    """Print the acoustic properties of each call, as CSV.

    AUDIO is files or folders with their annotations, or a deployment's folder.
    """
    from bittern.extras import require_extra

    require_extra("analysis", "scipy", "matplotlib")
    options["time_expansion"] = options["time_expansion"] or 1
    span_s = options.pop("span_s")
    if span_s and span_s[0] >= span_s[1]:
        raise click.UsageError("--span must end after it starts.")
    if scalogram or rhythm:
        _draw(audio, scalogram, rhythm, span_s, options["band_hz"], options["time_expansion"])
    elif span_s:
        raise click.UsageError("--span goes only with --scalogram or --rhythm.")
    elif not _tabulate(audio, **options):
        sys.exit(SOMETHING_FAILED)


def _tabulate(
    audio: tuple[str, ...],
    calls: Path | None,
    config: str | None,
    reference: Path | None,
    water_temperature: float,
    label_column: str | None,
    jobs: int | None,
    **asked: Any,
) -> bool:
    from bittern.sources.folders import find_audio
    from bittern_tools.measuring.calls import Finder, Sheet
    from bittern_tools.measuring.ranging import Reference
    from bittern_tools.measuring.rows import Request
    from bittern_tools.measuring.table import write_measurements
    from bittern_tools.options import load_setup

    if calls and config:
        raise click.UsageError("Give --calls or -c, and not both.")
    if reference and "clicks" not in asked["sets"]:
        raise click.UsageError("--reference goes only with --set clicks.")
    if asked["pitch_hz"] and asked["pitch_hz"][0] < 1:
        raise click.UsageError("--pitch must start at 1 Hz or more.")
    request = Request(
        detectors=load_setup(config) if config else None,
        reference=Reference(reference, water_temperature) if reference else None,
        **asked,
    )
    finder = Finder(label_column, request.time_expansion)
    if config:
        sheets = [Sheet(path, None) for path in find_audio(audio, console.warn)]
    elif calls:
        sheets = list(finder.of_table(calls, find_audio(audio, console.warn)))
    else:
        sheets = [sheet for source in dict.fromkeys(audio) for sheet in finder.of_source(source)]
    return (
        write_measurements(request, [each for each in sheets if each.calls != []], jobs)
        and finder.has_found_all
    )


def _draw(
    audio: tuple[str, ...],
    scalogram: Path | None,
    rhythm: Path | None,
    span_s: tuple[float, float] | None,
    band_hz: tuple[float, float] | None,
    time_expansion: int,
) -> None:
    from bittern.sources.file import AudioFile
    from bittern.sources.folders import printable
    from bittern_tools.measuring import pictures
    from bittern_tools.packaging import save

    if len(audio) > 1 or Path(audio[0]).is_dir():
        raise click.UsageError("A picture is of one file.")
    if any(path and path.suffix.casefold() != ".png" for path in (scalogram, rhythm)):
        raise click.UsageError("A picture's name must end in .png.")
    figures, title = {}, printable(Path(audio[0]).name)
    try:
        with AudioFile(audio[0], time_expansion=time_expansion) as file:
            if scalogram:
                figures[scalogram] = pictures.draw_scalogram(file, title, span_s, band_hz)
            if rhythm:
                times_s, duty = pictures.duty_cycle(file, span_s)
                figures[rhythm] = pictures.draw_rhythm(times_s, duty, title)
    except AudioError as error:
        raise BitternError(f"Could not read {audio[0]}: {error}.") from None
    for path, figure in figures.items():
        with warnings.catch_warnings(action="ignore"):  # of letters that the font lacks
            figure.savefig(image := io.BytesIO(), format="png")
        save(image.getvalue(), path)
    if rhythm:
        rows = (
            (f"{start_s:.3f}", f"{each:.4f}") for start_s, each in zip(times_s, duty, strict=True)
        )
        console.write_csv(["start_s", "duty_cycle"], rows)
