"""Builds and runs the C tests: as shipped, under sanitizers, and for a Raspberry Pi's processor."""

import os
import platform
import shutil
import subprocess
from pathlib import Path

import pytest

from bittern.native import instruction_set
from bittern.native.runtime import runtime_path
from scenes import TONE_GRAPH
from tiers import by_tier, need, slow

NATIVE = Path(__file__).parents[1] / "native"
SANITIZERS = [
    "-g",
    "-O1",
    "-fsanitize=address,undefined,float-cast-overflow",
    "-fno-sanitize-recover=all",
]


def run_c_tests(folder, compiler, flags, rounds, runtime, emulator=()):
    program, model = folder / "tests", folder / "tones.tflite"
    model.write_bytes(TONE_GRAPH)
    shipped_flags = (NATIVE / "compile_flags.txt").read_text().split()
    sources = sorted(NATIVE.rglob("*.c"))
    subprocess.run(
        [compiler, *shipped_flags, *flags, *sources, "-o", program, "-lm", "-ldl"], check=True
    )
    done = subprocess.run(
        [*emulator, program, str(rounds), runtime, model], capture_output=True, text=True
    )
    assert done.returncode == 0, done.stderr
    return done.stdout.split()[-1]


def test_as_shipped(tmp_path):
    used = run_c_tests(
        tmp_path, os.environ.get("CC", "cc"), [], by_tier(40, 300, 5000), runtime_path()
    )
    assert used == instruction_set()


@slow
@pytest.mark.parametrize("compiler", ["gcc", "clang"])
def test_compiles_without_warnings(tmp_path, compiler):
    strict = ["-Wall", "-Wextra", "-Wpedantic", "-Wvla", "-Werror"]
    used = run_c_tests(tmp_path, need(shutil.which(compiler), compiler), strict, 40, runtime_path())
    assert used == instruction_set()


@slow
@pytest.mark.parametrize("lanes", [4, 8, 16] if platform.machine() == "x86_64" else [4])
def test_under_sanitizers(tmp_path, lanes):
    flags = [*SANITIZERS, f"-DBT_MOST_LANES={lanes}"]
    used = run_c_tests(
        tmp_path, need(shutil.which("gcc"), "gcc"), flags, by_tier(0, 150, 1500), runtime_path()
    )
    assert used in {4: ["sse2", "neon"], 8: ["sse2", "avx2"], 16: [instruction_set()]}[lanes]


def test_on_a_cortex_a53(tmp_path, arm):
    emulator = ["qemu-aarch64", "-cpu", "cortex-a53", "-L", arm / "root"]
    runtime, rounds = arm / "wheels/ai_edge_litert/libLiteRt.so", by_tier(0, 30, 300)
    assert run_c_tests(tmp_path, "aarch64-linux-gnu-gcc", [], rounds, runtime, emulator) == "neon"


@slow
@pytest.mark.skipif(platform.machine() != "x86_64", reason="needs an x86 build")
def test_on_an_x86_without_avx(tmp_path):
    emulator = [need(shutil.which("qemu-x86_64"), "qemu-x86_64"), "-cpu", "Nehalem"]
    assert run_c_tests(tmp_path, "gcc", [], 5, runtime_path(), emulator) == "sse2"
