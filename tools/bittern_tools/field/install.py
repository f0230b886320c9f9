"""`bittern install`: a systemd service that starts at boot, and again whenever it stops."""

import pwd
import re
import subprocess
import sys
from importlib import resources
from pathlib import Path
from string import Template

from bittern.errors import BitternError
from bittern.system.storage import mount_point

UNIT = "bittern.service"


def _quoted(text: str) -> str:
    if not text.isprintable():
        raise BitternError(f"systemd cannot be given the path {text!r}.")
    return '"' + re.sub(r'([\\"])', r"\\\1", text).replace("%", "%%").replace("$", "$$") + '"'


def _mount_unit(point: Path) -> str:
    """Its name, by which the station is stopped before its card is unmounted."""
    name = re.sub(rb"^\.|[^\w/:.]", lambda odd: b"\\x%02x" % odd[0][0], bytes(point).strip(b"/"))
    return f"{name.decode().replace('/', '-') or '-'}.mount"


def unit_text(config: str, folder: Path, user: str, fstab: Path = Path("/etc/fstab")) -> str:
    try:
        pwd.getpwnam(user)
    except KeyError:
        raise BitternError(f"There is no user '{user}'.") from None
    config = str(Path(config).absolute()) if Path(config).is_file() else config
    command = [
        sys.executable,
        "-m",
        "bittern_tools",
        "run",
        "-c",
        config,
        "-o",
        str(folder.absolute()),
    ]
    point = mount_point(folder, fstab)
    template = resources.files("bittern.presets").joinpath(UNIT).read_text(encoding="utf-8")
    return Template(template).substitute(
        remount=f"-+systemctl restart {_quoted(str(point))}" if point else "",
        mount=f"-+mount {_quoted(str(point))}" if point else "",
        mount_unit=_mount_unit(point) if point else "",
        command=" ".join(map(_quoted, command)),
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
