"""Uses both packages, having checked that it has no privilege."""

import os
from pathlib import Path

from start import use_both_packages

assert os.geteuid() and "CapEff:\t0000000000000000" in Path("/proc/self/status").read_text()
use_both_packages()
