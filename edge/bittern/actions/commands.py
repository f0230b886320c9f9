"""A rule's command. What is heard reaches it through its environment, and never a shell."""

import os
import shutil
import threading
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from msgspec.structs import asdict

from bittern.actions.messages import Report
from bittern.config import CommandAction
from bittern.system import programs
from bittern.system.programs import ProgramError

MOST_RUNNING = 4
MOST_WAITING = 100


def missing_program(action: CommandAction, folder: Path) -> str | None:
    program = action.run[0]
    if shutil.which(str(folder.absolute() / program) if os.sep in program else program):
        return None
    advice = "; give its arguments as a list, as in [flash, --twice]" * (" " in program)
    return f"{program} is not a program that can be run{advice}."


class Command:
    def __init__(
        self, action: CommandAction, folder: Path, tell: Callable[[Report, str, str], None]
    ) -> None:
        """`tell` takes a report, what came of it, and any detail."""
        self._action, self._folder, self._tell = action, folder, tell
        self._workers = ThreadPoolExecutor(MOST_RUNNING)
        self._unfinished: set[str] = set()
        self._abort = threading.Event()
        self.problem = missing_program(action, folder)

    @property
    def is_busy(self) -> bool:
        return bool(self._unfinished)

    def fire(self, report: Report) -> None:
        if len(self._unfinished) >= MOST_RUNNING + MOST_WAITING:
            self.problem = f"{self._action.run[0]} cannot keep up with its trigger."
            self._tell(report, "dropped", self.problem)
            return
        self._unfinished.add(report.id)
        self._workers.submit(self._run, report)

    def close(self) -> None:
        self._abort.set()
        self._workers.shutdown()

    def _run(self, report: Report) -> None:
        environment = {
            f"BITTERN_{name.upper()}": str(value).replace("\0", " ")
            for name, value in asdict(report).items()
        }
        try:
            if self._abort.is_set():
                self._tell(report, "dropped", "The station stopped first.")
                return
            output = programs.run(
                self._action.run,
                self._action.timeout_s,
                environment,
                folder=self._folder,
                with_errors=True,
                abort=self._abort,
            )
        except ProgramError as error:
            self.problem = missing_program(self._action, self._folder) or str(error)
            self._tell(report, "failed", f"{error} {error.output}".strip())
        else:
            self.problem = None
            self._tell(report, "done", output)
        finally:
            self._unfinished.discard(report.id)
