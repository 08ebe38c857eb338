"""What each rank runs, under a runner or under plain Python: a peer's tests, in step with the other ranks.

    rank.py PLAN

PLAN is a JSON file.
"""

import importlib
import json
import socket
import sys
import traceback
import types
import unittest
from collections.abc import Iterator
from pathlib import Path

from journal import Journal, matches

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


class Results(unittest.TestResult):
    def __init__(self, journal: Journal) -> None:
        super().__init__()
        self._journal = journal

    def startTest(self, test):
        if matches(test.id(), UNINTERRUPTED):
            sys.setswitchinterval(5)
        self._journal.start(test.id())

    def stopTest(self, test):
        sys.setswitchinterval(SWITCH_INTERVAL)
        self._journal.stop(test.id())

    def addSkip(self, test, reason):
        if isinstance(test, unittest.TestCase):
            self._journal.skip(reason)
        else:
            self._journal.note(test.id(), "skipped", text=reason)

    def addError(self, test, error):
        self._journal.fail("".join(traceback.format_exception(*error)))

    addFailure = addError

    def addSubTest(self, test, subtest, error):
        if error is not None:
            self.addError(subtest, error)

    def addUnexpectedSuccess(self, test):
        self._journal.fail("It passed, but is expected to fail.")


def flattened(tests: unittest.TestSuite) -> Iterator[unittest.TestCase]:
    for test in tests:
        yield from flattened(test) if isinstance(test, unittest.TestSuite) else [test]


def main(plan: dict) -> None:
    {"mpi4py": prepare_mpi4py, "shmem4py": prepare_shmem4py}[plan["suite"]]()
    journal = Journal(plan)
    for file in plan["files"]:
        journal.note(file, "started")
        tests = flattened(unittest.defaultTestLoader.loadTestsFromModule(importlib.import_module(file)))
        unittest.TestSuite(test for test in tests if journal.admits(test.id())).run(Results(journal))
        journal.finish(file)


if __name__ == "__main__":
    main(json.loads(Path(sys.argv[1]).read_text()))
