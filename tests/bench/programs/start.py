"""Importing this puts bench/ on the path, and reads the arguments `IMPL NAME...`."""

import sys

from harness import CHECKOUT

sys.path.append(str(CHECKOUT / "bench"))
from suite.timing import Options

IMPL, *NAMES = sys.argv[1:]


def options(benchmark):
    large = 200 if benchmark.name == "matching" else 1 << 17
    return Options((8, large) if benchmark.sizes else (), iterations=2, warmup=1, window=3)
