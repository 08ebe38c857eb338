"""Turn the harness on, and make sure that it is the installed build that gets tested."""

import sys
from pathlib import Path

# `python -m pytest` puts the checkout first on the path, and its folders lack the compiled modules.
sys.path[:] = [entry for entry in sys.path if Path(entry).resolve() != Path(__file__).resolve().parents[1]]

pytest_plugins = ["harness.plugin", "harness.probes", "pytester"]
