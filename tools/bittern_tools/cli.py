"""The `bittern` command. Each subcommand imports what it needs, so that none pays for the rest."""

import os
import signal
import sys
import time
from pathlib import Path

import click

from bittern import __version__
from bittern.errors import BitternError
from bittern_tools import console
from bittern_tools.comparison.command import compare
from bittern_tools.discovery.command import discover
from bittern_tools.field.commands import check, clock, decode, install, plan, run, status
from bittern_tools.location.command import locate
from bittern_tools.measuring.command import measure
from bittern_tools.model_commands import card, classify, evaluate, export, train, tune
from bittern_tools.options import (
    PATH,
    SOMETHING_FAILED,
    USER_MISTAKE,
    audio_argument,
    config_option,
    jobs_option,
    output_option,
    time_expansion_option,
    timezone_option,
)
from bittern_tools.results.commands import actions, detections, history
from bittern_tools.review.command import precision, serve
from bittern_tools.soundscape.command import soundscape


@click.command()
@click.option("-o", "--output", type=PATH, default="bittern-demo", show_default=True, metavar="DIR")
def demo(output: Path) -> None:
    """Run the station on a synthetic scene, and show what it finds."""
    from bittern_tools.demo import run_demo

    run_demo(output)


@click.command()
@click.argument("preset", default="birds")
def init(preset: str) -> None:
    """Print a commented settings file to start from.

    PRESET is birds, song, primates, whales, bats, mice or clicks.
    """
    from bittern.config import preset_text

    click.echo(preset_text(preset), nl=False)


@click.command()
@audio_argument
@config_option
@click.option(
    "--model", metavar="FILE", help="Use this model in place of the settings' classifier."
)
@output_option
@jobs_option
@click.option("--cluster", metavar="ADDRESS", help="Run on the workers of this Dask scheduler.")
@click.option("--station", metavar="NAME", help="Use this name in place of the settings'.")
@timezone_option
@time_expansion_option
def replay(
    audio: tuple[str, ...],
    config: str,
    model: str | None,
    output: Path,
    jobs: int | None,
    cluster: str | None,
    station: str | None,
    timezone: str | None,
    time_expansion: int | None,
) -> None:
    """Run the station over audio files and folders."""
    from msgspec.structs import replace

    from bittern.config import load_settings, with_time_expansion, with_timezone
    from bittern.setup import Setup
    from bittern.sources.folders import printable
    from bittern_tools.replay.batch import replay_files

    settings, folder = load_settings(config)
    if timezone:
        settings = with_timezone(settings, timezone)
    if station is not None:
        settings = replace(settings, station=replace(settings.station, name=printable(station)))
    settings = with_time_expansion(settings, time_expansion)
    began = time.perf_counter()
    setup = Setup.load(settings, folder, model)
    summary = replay_files(audio, setup, output, jobs, cluster)
    console.note(f"Took {console.duration(time.perf_counter() - began)}.")
    summary.show(output)
    if any(rule.daily_cap or set(rule.do) - {rule.audio} for rule in settings.triggers):
        from bittern_tools.results.actions import show_rehearsal

        show_rehearsal(output, setup.fingerprint)
    if summary.failed:
        sys.exit(SOMETHING_FAILED)


@click.command()
@click.argument("data", type=PATH, required=False)
@click.option(
    "--birdnet",
    type=click.Path(exists=True, dir_okay=False, path_type=Path),
    metavar="FILE",
    help="BirdNET 2.4's FP32 model, to compare with.",
)
@click.option(
    "--arm",
    type=click.Path(exists=True, file_okay=False, path_type=Path),
    metavar="DIR",
    help="A folder made by scripts/arm/build, to count instructions in.",
)
@click.option("--quick", is_flag=True, help="Use minutes of audio in place of hours.")
def benchmark(data: Path | None, birdnet: Path | None, arm: Path | None, quick: bool) -> None:
    """Measure speed, memory and accuracy beside their baselines.

    DATA holds the labelled sets that docs/performance.md describes. Without it, the live station
    is measured, through ALSA and over a simulated month.
    """
    from bittern_tools.benchmark.filming import report_filming
    from bittern_tools.benchmark.latency import report_latency
    from bittern_tools.benchmark.live import report_live
    from bittern_tools.benchmark.report import run_benchmarks

    if data:
        run_benchmarks(data, birdnet, arm, quick)
    else:
        report_latency(quick)
        report_filming(quick)
        report_live(quick)


_SECTIONS = {
    "Start": [demo, init],
    "On the recorder": [plan, check, install, run, status, clock, decode],
    "Results": [replay, serve, detections, actions, history, precision],
    "Models and detectors": [classify, train, evaluate, tune, export, card, compare],
    "Analysis": [measure, soundscape, discover, locate, benchmark],
}


class _InSections(click.Group):
    def format_commands(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        for title, commands in _SECTIONS.items():
            with formatter.section(title):
                formatter.write_dl([(f"{c.name:<10}", c.get_short_help_str(200)) for c in commands])


@click.group(
    cls=_InSections,
    commands=[command for commands in _SECTIONS.values() for command in commands],
    context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 100},
)
@click.version_option(__version__, message="bittern %(version)s")
def bittern() -> None:
    """An autonomous wildlife recorder. Start with `bittern demo`."""


def main() -> None:
    # Nothing here multiplies large matrices, and starting BLAS's threads costs every process time.
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
    sys.stdout.reconfigure(encoding="utf-8")  # type: ignore[union-attr]
    # Being told to stop unwinds as Ctrl-C does, so that no worker or half-written clip is left.
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    try:
        sys.exit(bittern.main(prog_name="bittern", standalone_mode=False))
    except click.exceptions.NoArgsIsHelpError as error:
        error.show()
    except click.ClickException as error:
        console.note(f"Error: {error.format_message()}")
    except BitternError as error:
        console.note(f"Error: {error}")
    except OSError as error:
        console.note(
            f"Error: {error.strerror or error}{f': {error.filename}' if error.filename else ''}."
        )
    except MemoryError:
        console.note("Error: There is not enough memory; try less audio, or fewer --jobs.")
    except click.Abort:
        console.note("Stopped.")
        sys.exit(128 + signal.SIGINT)
    sys.exit(USER_MISTAKE)
