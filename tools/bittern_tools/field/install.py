"""`bittern install`: a systemd service that starts at boot, and again whenever it stops."""

import subprocess
import sys
from importlib import resources
from pathlib import Path
from string import Template

from bittern.errors import BitternError

UNIT = "bittern.service"


def _quoted(text: str, in_command: bool = True) -> str:
    if not text.isprintable():
        raise BitternError(f"systemd cannot be given the path {text!r}.")
    escaped = text.replace("\\", "\\\\").replace('"', '\\"').replace("%", "%%")
    return '"' + (escaped.replace("$", "$$") if in_command else escaped) + '"'


def unit_text(config: str, folder: Path, user: str) -> str:
    needed = [folder.absolute()]
    if Path(config).is_file():
        config = str(Path(config).absolute())
        needed.append(Path(config).parent)
    if not user.replace("-", "_").isidentifier():
        raise BitternError(f"'{user}' is not the name of a user.")
    command = [sys.executable, "-m", "bittern_tools", "run", "-c", config, "-o", str(needed[0])]
    template = resources.files("bittern.presets").joinpath(UNIT).read_text(encoding="utf-8")
    return Template(template).substitute(
        command=" ".join(map(_quoted, command)),
        folders=" ".join(_quoted(str(path), in_command=False) for path in needed),
        user=user,
    )


def install(
    text: str, units: Path = Path("/etc/systemd/system"), systemctl: str = "systemctl"
) -> None:
    try:
        (units / UNIT).write_text(text, encoding="utf-8")
    except PermissionError:
        raise BitternError("Installing the service needs root; run this with sudo.") from None
    for arguments in (["daemon-reload"], ["enable", UNIT], ["restart", UNIT]):
        done = subprocess.run([systemctl, *arguments], capture_output=True, text=True, check=False)
        if done.returncode:
            raise BitternError(f"systemctl {arguments[0]} failed: {' '.join(done.stderr.split())}")
