"""The commands for a station in the field. Each imports what it needs."""

import signal
import sys
import threading
from datetime import date
from pathlib import Path

import click

from bittern.errors import BitternError
from bittern_tools import console
from bittern_tools.options import (
    PATH,
    SOMETHING_FAILED,
    config_option,
    folder_argument,
    load_setup,
    output_option,
    parsed_by,
)


@click.command()
@config_option
@output_option
@click.option(
    "--for",
    "limit_s",
    callback=parsed_by("length_of_time"),
    metavar="TIME",
    help="Stop after capturing this much, such as 10s.",
)
def run(config: str, output: Path, limit_s: float | None) -> None:
    """Run the station live, until it is stopped."""
    stop = threading.Event()
    hangups = [signal.SIGHUP] * (signal.getsignal(signal.SIGHUP) != signal.SIG_IGN)  # unless nohup
    for number in (signal.SIGINT, signal.SIGTERM, *hangups):
        # The handler may interrupt a wait on this very event, so another thread must set it.
        signal.signal(number, lambda *_: threading.Thread(target=stop.set).start())

    from bittern.recorder import record, this_board
    from bittern_tools.bandwidth import band_warning

    setup = load_setup(config)
    rate_hz = setup.settings.audio.sample_rate_hz
    if setup.hears_nothing_at(rate_hz):
        raise BitternError(f"{band_warning(setup, rate_hz)} Raise audio.sample_rate_hz.")
    for warning in filter(None, [*setup.warnings(), band_warning(setup, rate_hz)]):
        console.warn(warning)
    with this_board(setup.settings) as board:
        record(setup, output, board, stop, console.note, limit_s)
    console.note("Stopped, with everything saved.")


@click.command()
@config_option
@click.option(
    "-o",
    "--output",
    type=PATH,
    default=".",
    show_default=True,
    metavar="DIR",
    help="The folder that it will record to.",
)
@click.option("--fire", is_flag=True, help="Also set off each pin, command and message once.")
def check(config: str, output: Path, fire: bool) -> None:
    """Test the microphone, clock, card, model, power, camera and links."""
    from bittern.recorder import this_board
    from bittern_tools.field.check import Checks

    setup = load_setup(config)
    for warning in setup.warnings():
        console.warn(warning)
    with this_board(setup.settings) as board:
        if not Checks(setup, board, output).run(fire):
            sys.exit(SOMETHING_FAILED)


@click.command()
@config_option
@click.option(
    "--from", "first_day", required=True, callback=parsed_by("calendar_date"), metavar="DATE"
)
@click.option("--days", type=click.IntRange(1, 3660), required=True, metavar="N")
@click.option(
    "--format", "form", type=click.Choice(["text", "csv"], case_sensitive=False), default="text"
)
def plan(config: str, first_day: date, days: int, form: str) -> None:
    """Show the listening windows, gigabytes and watt-hours."""
    from bittern.config import load_settings
    from bittern.setup import complete
    from bittern_tools.field.plan import show_plan, write_windows

    (write_windows if form == "csv" else show_plan)(
        complete(load_settings(config)[0]), first_day, days
    )


@click.command()
@folder_argument
@click.option("--json", "as_json", is_flag=True, help="Print JSON.")
def status(folder: Path, as_json: bool) -> None:
    """Show how a station is, and what it has heard."""
    import msgspec

    from bittern.system.clock import SystemClock
    from bittern_tools.field.status import read_status, show_status

    found = read_status(folder, SystemClock())
    if as_json:
        click.echo(msgspec.json.format(msgspec.json.encode(found)))
    else:
        show_status(found)


@click.command()
@config_option
@output_option
@click.option("--user", default="root", show_default=True, help="Who runs it. Halting needs root.")
@click.option("--print", "only_print", is_flag=True, help="Print the unit, and install nothing.")
def install(config: str, output: Path, user: str, only_print: bool) -> None:
    """Start recording now and at every boot, under systemd."""
    from bittern.errors import BitternError
    from bittern.system.storage import check_output
    from bittern_tools.field import install as service

    check_output(output)
    if load_setup(config).settings.power.halt and user != "root":
        raise BitternError("These settings halt the board, so the service must run as root.")
    text = service.unit_text(config, output, user)
    if only_print:
        click.echo(text, nl=False)
        return
    service.install(text)
    console.say(f"Recording, now and at every boot. To see how it is: bittern status {output}")


@click.group(invoke_without_command=True)
@click.pass_context
def clock(context: click.Context) -> None:
    """Show or set the time, or correct a log's."""
    from bittern.system.clock import SystemClock
    from bittern_tools.field.clock import show_clock

    if not context.invoked_subcommand:
        show_clock(SystemClock())


@clock.command("set")
@click.argument("time")
def set_time(time: str) -> None:
    """Set the clock and its RTC to TIME, such as 2027-04-01T06:30:00+02:00."""
    from bittern.system.clock import SystemClock
    from bittern_tools.field.clock import set_clock

    set_clock(SystemClock(), time)


@clock.command()
@folder_argument
@click.option(
    "--run",
    "number",
    type=click.IntRange(1, 2**62),
    metavar="N",
    help="The run whose true start you know.",
)
@click.option("--started", metavar="TIME", help="When it truly started, with the zone.")
def correct(folder: Path, number: int | None, started: str | None) -> None:
    """List the live runs in DIR, or correct the times of one."""
    from bittern_tools.field.clock import correct_run, list_runs

    if number and started:
        correct_run(folder, number, started)
    elif number or started:
        raise click.UsageError("Give both --run and --started, or neither.")
    else:
        list_runs(folder)


@click.command()
@click.argument("payloads", nargs=-1, required=True, metavar="PAYLOAD...")
@config_option
def decode(payloads: tuple[str, ...], config: str) -> None:
    """Print LoRaWAN summaries, in hex or base64, as CSV. The settings name their labels."""
    from bittern.actions import summary

    labels = summary.numbered_labels(load_setup(config))
    rows = [summary.decode(summary.from_text(text), labels) for text in payloads]
    console.write_csv(
        list(rows[0]),
        ([console.cell(v) if isinstance(v, str) else v for v in row.values()] for row in rows),
    )
