"""The commands that print what was logged. Each imports what it needs."""

from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from bittern_tools.options import PATH, csv_option, folder_argument, folders_argument, parsed_by

if TYPE_CHECKING:
    from bittern_tools.results.choice import Choice

_FILTERS = [
    click.option("--from", "start", metavar="TIME", help="Such as 2027-04-01 or 2027-04-01T06:30."),
    click.option("--to", "end", metavar="TIME", help="A day alone is included whole."),
    click.option(
        "--label", "labels", multiple=True, metavar="NAME", help="A label or a species' name."
    ),
    click.option(
        "--source", "sources", multiple=True, metavar="NAME", help="A detector or classifier."
    ),
    click.option("--min-score", callback=parsed_by("score"), metavar="SCORE"),
    click.option(
        "--verdict",
        "verdicts",
        multiple=True,
        type=click.Choice(["right", "wrong", "relabelled", "unreviewed"], case_sensitive=False),
    ),
]


def _filters(command: Callable[..., None]) -> Callable[..., None]:
    for option in reversed(_FILTERS):
        command = option(command)
    return command


def _chosen(
    folders: tuple[Path, ...], start: str | None, end: str | None, **others: Any
) -> tuple[list[Path], Choice]:
    from bittern_tools.results.choice import Choice, parse_bound
    from bittern_tools.results.deployments import find_deployments

    deployments = find_deployments(folders)
    others |= {name: frozenset(others[name]) for name in ("labels", "sources", "verdicts")}
    choice = Choice(
        start=None if start is None else parse_bound(start, is_end=False),
        end=None if end is None else parse_bound(end, is_end=True),
        **others,
    )
    return deployments, choice.as_logged_in(deployments)


@click.command()
@folders_argument
@click.option(
    "--format",
    "form",
    type=click.Choice(["csv", "jsonl", "raven", "audacity"], case_sensitive=False),
    default="csv",
)
@_filters
@click.option(
    "-o",
    "--output",
    type=PATH,
    metavar="DIR",
    help="For Raven or Audacity: write a table for each audio file here.",
)
@click.option(
    "--all",
    "every_setup",
    is_flag=True,
    help="Add what other settings found in the same files, and a column that tells them apart.",
)
@click.option("--groups", is_flag=True, help="Print passes, trains or bouts in place of calls.")
def detections(form: str, output: Path | None, groups: bool, **filters: Any) -> None:
    """Print the detections of one station or many. --label, --source and --verdict can repeat."""
    from bittern_tools.results import detections, writing
    from bittern_tools.results import groups as grouped
    from bittern_tools.results.selections import write_selections

    is_table = form in ("csv", "jsonl")
    if not is_table and (groups or filters["every_setup"]):
        raise click.UsageError("--all and --groups go only with CSV and JSON Lines.")
    if is_table and output:
        raise click.UsageError("-o goes only with Raven and Audacity; for a file, add > FILE.")
    if groups and (filters["labels"] or filters["verdicts"]):
        raise click.UsageError("Groups have no labels or verdicts.")
    folders, choice = _chosen(**filters)
    omitted = set() if choice.every_setup else {"settings"}
    if folders == list(filters["folders"][:1]):
        omitted.add("folder")
    if not is_table:
        write_selections(form, folders, choice, output)
    elif groups:
        writing.write_table(form, grouped.Row._fields, grouped.group_rows(folders, choice), omitted)
    else:
        rows = detections.detection_rows(folders, choice)
        writing.write_table(form, detections.Row._fields, rows, omitted)


@click.command()
@folders_argument
@click.option(
    "--occasion",
    "occasion_s",
    default="1d",
    show_default=True,
    callback=parsed_by("length_of_occasion"),
    metavar="TIME",
    help="The length of each, counted from --from or the first midnight.",
)
@_filters
@click.option(
    "--format",
    "form",
    type=click.Choice(["long", "wide"], case_sensitive=False),
    default="long",
    help="A row for each occasion, or a column.",
)
def history(occasion_s: float, form: str, **filters: Any) -> None:
    """Print detection histories with their listening effort, as CSV for occupancy models."""
    from bittern_tools.results.histories import write_histories

    write_histories(*_chosen(**filters), occasion_s, form)


@click.command()
@folder_argument
@csv_option
@click.option("--by-day", is_flag=True, help="Print totals for each day, trigger and action.")
def actions(folder: Path, by_day: bool) -> None:
    """Print every action that fired, or in a replay would have, as CSV."""
    from bittern_tools.results.actions import write_actions

    write_actions(folder, by_day)
