"""A rank's notes of what it is about to do, and of how each test ends.

The first failure ends the job, as the peers may be waiting for this rank and messages may be left over.
"""

import fnmatch
import json
import os
import sys
import time
from collections import Counter

from harness.batches import journal_name
from harness.jobs import note_library_files

import ompi_py


def traffic() -> Counter[str]:
    stats = ompi_py.stats()
    messages = {f"btl {name}": counts["messages_sent"] for name, counts in stats["transports"].items()}
    messages |= {f"native {name}": count for name, count in stats["native_calls"].items()}
    checks = {"csum": stats["csum_checked"], "damaged": stats["csum_errors"]}
    return Counter(messages | checks, coll=sum(stats["collectives"].values()))


def matches(name: str, patterns: list[str]) -> bool:
    return any(fnmatch.fnmatchcase(name, pattern) for pattern in patterns)


class Journal:
    def __init__(self, plan: dict) -> None:
        from mpi4py import MPI

        self._plan, self._done, self._only = plan, set(plan["done"]), set(plan["only"])
        self._comm = ompi_py.native(MPI.COMM_WORLD)
        self._file = open(journal_name(self._comm.rank), "w", buffering=1)  # noqa: SIM115
        note_library_files()

    def note(self, name: str, kind: str, **details: object) -> None:
        print(json.dumps({"name": name, "kind": kind, **details}), file=self._file)

    def admits(self, test: str) -> bool:
        """Whether the plan asks for the test. One that is excluded is noted."""
        is_wanted = (test in self._only or not self._only) and matches(test, self._plan["patterns"])
        if test in self._done or not is_wanted:
            return False
        if matches(test, self._plan["excluded"]):
            self.note(test, "excluded")
            return False
        return True

    def start(self, test: str) -> None:
        self.note(test, "started")
        self._ending, self._before, self._since = ("passed", ""), traffic(), time.monotonic()

    def skip(self, reason: str) -> None:
        self._ending = "skipped", reason

    def fail(self, text: str) -> None:
        print(text, file=sys.stderr, flush=True)
        os._exit(1)

    def stop(self, test: str) -> None:
        carried = traffic() - self._before
        self._comm.Barrier()  # On native MPI, so that it does not rest on what is being tested.
        kind, text = self._ending
        self.note(test, kind, text=text, traffic=carried, seconds=time.monotonic() - self._since)

    def finish(self, file: str) -> None:
        self._comm.Barrier()
        self.note(file, "finished")
