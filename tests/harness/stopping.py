"""Seeing that a rank has been stopped by SIGSTOP, its helper thread included."""

import time
from pathlib import Path


def is_stopped(pid: int) -> bool:
    threads = Path(f"/proc/{pid}/task").glob("*/stat")
    return all(stat.read_text().rpartition(")")[2].split()[0] == "T" for stat in threads)


def await_stop(pid: int) -> None:
    while not is_stopped(pid):
        time.sleep(0.01)
