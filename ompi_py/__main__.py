"""`python -m ompi_py`."""

import sys

from .autostart import install_on_import
from .cli.runner import run_command_line

SUMMARY = "Runs an mpi4py program unchanged, with its messages on ompi-py's engine."

if __name__ == "__main__":
    run_command_line("ompi_py", SUMMARY, install_on_import, sys.argv[1:])
