"""`bittern serve` and `bittern precision`."""

from pathlib import Path

import click

from bittern_tools import console
from bittern_tools.options import csv_option, folders_argument


@click.command()
@folders_argument
@click.option("--host", default="127.0.0.1", show_default=True, help="Any other needs a token.")
@click.option("--port", type=click.IntRange(0, 65535), default=8080, show_default=True, metavar="P")
@click.option(
    "--token",
    envvar="BITTERN_TOKEN",
    show_envvar=True,
    help="What visitors must know.  [default: beyond this machine, a new one that is printed]",
)
def serve(folders: tuple[Path, ...], host: str, port: int, token: str | None) -> None:
    """Show health and activity, and review detections, in a browser."""
    from bittern_tools.results.deployments import find_deployments
    from bittern_tools.review.server import serve_folders

    serve_folders(find_deployments(folders), host, port, token)


@click.command()
@folders_argument
@csv_option
def precision(folders: tuple[Path, ...]) -> None:
    """Print each reviewed label's precision by score, as CSV."""
    from bittern_tools.results.deployments import find_deployments
    from bittern_tools.review import sifting
    from bittern_tools.review.survey import Survey

    survey = Survey(find_deployments(folders))
    counts = sifting.verdict_counts([site.catalogue for site in survey.sites], survey.kinds)
    header = "source label min_score max_score detections reviewed right precision"
    console.write_csv(
        [*header.split(), "precision_low", "precision_high", "precision_from_here_up"],
        (
            [*map(console.cell, kind), *row[:5], *(x if x is None else f"{x:.3f}" for x in row[5:])]
            for kind, count in sorted(zip(survey.kinds, counts, strict=True), key=lambda x: x[0])
            if count[:, 1:].any()
            for row in sifting.precision_by_score(count)
        ),
    )
