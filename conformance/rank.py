"""What each rank runs, under a runner or under plain Python: a peer's tests, in step with the other ranks.

    rank.py PLAN

PLAN is a JSON file. The rank notes in its journal what it is about to do and how each test ends. The first
failure ends the job, as the peers may be waiting for this rank and messages may be left over.
"""

import fnmatch
import importlib
import json
import os
import socket
import sys
import time
import traceback
import types
import unittest
from collections import Counter
from collections.abc import Iterator
from pathlib import Path

from harness.batches import journal_name
from harness.jobs import note_library_files

import ompi_py

# These expect to cancel a pool's last task before its worker thread takes it. On plain mpi4py too, that holds
# only if Python does not switch threads meanwhile.
UNINTERRUPTED = ["test_util_pool.*.test_terminate"]
SWITCH_INTERVAL = sys.getswitchinterval()


def prepare_mpi4py() -> None:
    sys.modules.update(cupy=None, numba=None)  # as the suite's own main.py does by default
    socket.gethostname = lambda: "localhost"  # where its test of Comm.Join listens


def prepare_shmem4py() -> None:
    """Lend the tests two leaks of shmem4py's cffi binding, which they use as tools."""
    import cffi
    from shmem4py import shmem

    assert shmem.__name__ == "oshmem_py.shmem"
    shmem.ffi = cffi.FFI()
    shmem.lib = types.SimpleNamespace(SHMEM_TEAM_NUM_CONTEXTS=1)  # 0 would turn checks off


def traffic() -> Counter[str]:
    stats = ompi_py.stats()
    messages = {f"btl {name}": counts["messages_sent"] for name, counts in stats["transports"].items()}
    messages |= {f"native {name}": count for name, count in stats["native_calls"].items()}
    checks = {"csum": stats["csum_checked"], "damaged": stats["csum_errors"]}
    return Counter(messages | checks, coll=sum(stats["collectives"].values()))


class Journal(unittest.TestResult):
    def __init__(self) -> None:
        super().__init__()
        from mpi4py import MPI

        self._comm = ompi_py.native(MPI.COMM_WORLD)
        self._file = open(journal_name(self._comm.rank), "w", buffering=1)  # noqa: SIM115
        note_library_files()

    def note(self, name: str, kind: str, **details: object) -> None:
        print(json.dumps({"name": name, "kind": kind, **details}), file=self._file)

    def meet(self) -> None:
        """On native MPI, so that it does not rest on what is being tested."""
        self._comm.Barrier()

    def startTest(self, test):
        self.note(test.id(), "started")
        if matches(test.id(), UNINTERRUPTED):
            sys.setswitchinterval(5)
        self._ending, self._before, self._since = ("passed", ""), traffic(), time.monotonic()

    def stopTest(self, test):
        sys.setswitchinterval(SWITCH_INTERVAL)
        carried = traffic() - self._before
        self.meet()
        kind, text = self._ending
        self.note(test.id(), kind, text=text, traffic=carried, seconds=time.monotonic() - self._since)

    def addSkip(self, test, reason):
        if isinstance(test, unittest.TestCase):
            self._ending = "skipped", reason
        else:
            self.note(test.id(), "skipped", text=reason)

    def addError(self, test, error):
        self._fail("".join(traceback.format_exception(*error)))

    addFailure = addError

    def addSubTest(self, test, subtest, error):
        if error is not None:
            self.addError(subtest, error)

    def addUnexpectedSuccess(self, test):
        self._fail("It passed, but is expected to fail.")

    def _fail(self, text: str) -> None:
        print(text, file=sys.stderr, flush=True)
        os._exit(1)


def flattened(tests: unittest.TestSuite) -> Iterator[unittest.TestCase]:
    for test in tests:
        yield from flattened(test) if isinstance(test, unittest.TestSuite) else [test]


def matches(name: str, patterns: list[str]) -> bool:
    return any(fnmatch.fnmatchcase(name, pattern) for pattern in patterns)


def main(plan: dict) -> None:
    {"mpi4py": prepare_mpi4py, "shmem4py": prepare_shmem4py}[plan["suite"]]()
    journal, done, only = Journal(), set(plan["done"]), set(plan["only"])
    for file in plan["files"]:
        journal.note(file, "started")
        chosen = unittest.TestSuite()
        for test in flattened(unittest.defaultTestLoader.loadTestsFromModule(importlib.import_module(file))):
            name = test.id()
            if name in done or (only and name not in only) or not matches(name, plan["patterns"]):
                continue
            if matches(name, plan["excluded"]):
                journal.note(name, "excluded")
            else:
                chosen.addTest(test)
        journal._previousTestClass = None  # or unittest tears the previous file's last class down again
        chosen.run(journal)
        journal.meet()
        journal.note(file, "finished")


if __name__ == "__main__":
    main(json.loads(Path(sys.argv[1]).read_text()))
