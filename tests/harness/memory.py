"""For the tests of very long buffers."""

import re
from pathlib import Path

import pytest


def skip_without_memory(gibibytes):
    available_kib = int(re.search(r"MemAvailable: *(\d+)", Path("/proc/meminfo").read_text())[1])
    if available_kib < gibibytes << 20:
        pytest.skip(f"needs {gibibytes} GiB of free memory")
