"""Each CRC32C kernel against Google's, at every length and alignment. Arm's runs under qemu elsewhere."""

import os
import platform
import shlex
import shutil
import subprocess
from pathlib import Path

import google_crc32c
import pytest
from harness.data import noise
from harness.extensions import INSTALLED

pytestmark = pytest.mark.unit

PROBE = Path(__file__).with_name("crc_probe.c")
LONGEST_BLOCK = 1536
LEAST_FOR_EVERY_PATH = 4096
DATA = noise(LEAST_FOR_EVERY_PATH + LONGEST_BLOCK + 200).tobytes()
SEED = google_crc32c.value(b"an earlier piece")
ARM_TOOLS = ("aarch64-linux-gnu-gcc", "qemu-aarch64")


def run(*command, data=None):
    done = subprocess.run(list(map(str, command)), input=data, capture_output=True, timeout=600)
    assert done.returncode == 0, done.stderr.decode()
    return done.stdout.decode().split()


def build(compiler, folder):
    run(
        *compiler,
        "-O2",
        "-Wall",
        "-fwrapv",
        "-fno-strict-aliasing",
        f"-I{INSTALLED}",
        PROBE,
        "-o",
        folder / "probe",
    )
    return folder / "probe"


def check_kernel(command, name, alignments):
    for seed, data in ((SEED, DATA), (0, b"123456789")):
        sums = [int(text) for text in run(*command, name, alignments, seed, data=data)]
        assert sums == [google_crc32c.extend(seed, data[:size]) for size in range(len(data) + 1)], name


def test_the_kernels_of_this_processor(tmp_path):
    probe = build(shlex.split(os.environ.get("CC") or "cc"), tmp_path)
    features = set(Path("/proc/cpuinfo").read_text().split())
    needs = [
        ("x86_64", "avx512", {"avx512f", "vpclmulqdq"}),
        ("x86_64", "avx2", {"avx2", "vpclmulqdq"}),
        ("x86_64", "sse4.2", {"sse4_2", "pclmulqdq"}),
        ("aarch64", "arm", {"crc32"}),
    ]
    fastest = [name for machine, name, flags in needs if machine == platform.machine() and flags <= features]
    assert run(probe) == [*fastest, "table"]
    for name in run(probe):
        check_kernel([probe], name, alignments=64)


@pytest.mark.skipif(not all(map(shutil.which, ARM_TOOLS)), reason=f"needs {' and '.join(ARM_TOOLS)}")
def test_the_arm_kernel_under_emulation(tmp_path):
    compiler, emulator = ARM_TOOLS
    command = [emulator, build([compiler, "-static"], tmp_path)]
    assert run(*command) == ["arm", "table"]
    check_kernel(command, "arm", alignments=8)  # It reads words, and leaves the copy to memcpy.
