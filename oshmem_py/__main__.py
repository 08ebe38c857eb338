"""`python -m oshmem_py`. Its imports are absolute, since `-m shmem4py` runs this file under that name too."""

import sys

import oshmem_py
from ompi_py.cli.runner import run_command_line
from ompi_py.system.import_hooks import alias

SUMMARY = "Runs a shmem4py program unchanged, on oshmem_py. shmem4py need not be installed."


def _stand_in_for_shmem4py() -> None:
    sys.modules["shmem4py"] = oshmem_py
    for module in ("shmem", "rc"):
        alias(f"shmem4py.{module}", f"oshmem_py.{module}")


def main() -> None:
    """Run the program that the command line names. With none, print the version, as shmem4py does."""
    run_command_line("oshmem_py", SUMMARY, _stand_in_for_shmem4py, sys.argv[1:] or ["--version"])


if __name__ == "__main__":
    main()
