"""`bittern run` as a service that nobody watches."""

import shutil
import socket
import subprocess
from contextlib import closing
from itertools import cycle
from pathlib import Path

import pytest

from alsa_rigs import SITE, SONG, microphone, periods, running
from bittern_tools.benchmark.alsa_file import PacedPipe, alsa_config
from bittern_tools.field.install import install, unit_text
from rigs import Records
from scenes import RATE_HZ
from tiers import need, slow

pytestmark = pytest.mark.usefixtures("alsa")


def test_systemd_is_told_and_a_stop_is_clean(desk):
    Path("site.yaml").write_text(SITE)
    environment = alsa_config(desk, Path("pipe")) | {"NOTIFY_SOCKET": "notify"}
    with socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as systemd:
        systemd.bind("notify")
        systemd.settimeout(20)
        with (
            closing(PacedPipe(Path("pipe"), cycle(periods(SONG)))),
            running(environment) as station,
        ):
            messages = [systemd.recv(4096) for _ in range(4)]
            station.terminate()
            assert station.wait(20) == 0
    assert set(messages) == {b"READY=1\nWATCHDOG=1\nSTATUS=listening"}
    Records("out").assert_whole()
    assert Records("out").query("SELECT ended_by FROM clips") == [("end",)]


@slow
def test_the_unit_is_valid_and_is_installed_and_started(bittern, desk):
    Path("my 100% $site.yaml").write_text(SITE)
    text = bittern("install", "-c", "my 100% $site.yaml", "-o", "my data", "--print").stdout
    assert text == unit_text("my 100% $site.yaml", Path("my data"), "root")
    assert f'"{desk}/my 100%% $$site.yaml" "-o" "{desk}/my data"' in text
    Path("fstab").write_text(f"LABEL=BITTERN {desk} exfat nofail")
    text = unit_text("birds", Path("my data"), "root", Path("fstab"))
    assert f'ExecStartPre=-+systemctl restart "{desk}"' in text
    assert f'ExecStartPre=-+mount "{desk}"' in text
    mount_unit = subprocess.check_output(
        ["systemd-escape", "-p", "--suffix=mount", desk], text=True
    )
    assert f"sound.target {mount_unit}" in text
    Path("systemctl").write_text('#!/bin/sh\necho "$@" >> asked\n')
    Path("systemctl").chmod(0o755)
    install(text, desk, "./systemctl")
    assert (
        Path("asked").read_text()
        == "daemon-reload\nenable bittern.service\nrestart bittern.service\n"
    )
    analyze = need(shutil.which("systemd-analyze"), "systemd-analyze")
    done = subprocess.run(
        [analyze, "verify", "--recursive-errors=no", "./bittern.service"], capture_output=True
    )
    assert (done.returncode, done.stderr) == (0, b"")


def test_a_lost_terminal_does_not_stop_it(bittern):
    command = [*bittern.argv, "run", "-c", "site.yaml", "-o", "out", "--for", "5s"]
    with Path("/dev/full").open("w") as full:
        subprocess.run(command, env=microphone(SONG.tobytes(), SITE), stderr=full, check=False)
    assert Records("out").query("SELECT end_sample FROM effort") == [(5 * RATE_HZ,)]
