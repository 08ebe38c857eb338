"""What each rank of a job of cases runs: pytest on one file, in step with the other ranks.

    python -m harness.rank list FILE
    python -m harness.rank run FILE LAYOUT CASE...

The first failure ends the job, as its peers may be waiting for this rank and its state cannot be trusted.
"""

import gc

gc.disable()  # Until `main`. Searching what the imports make would be a sixth of a short job's work.

import json
import os
import sys
import time
from pathlib import Path

import numpy.random  # noqa: F401
import pytest

from harness.batches import LISTING, journal_name
from harness.jobs import note_library_files
from harness.layouts import EVERY_LAYOUT, Layout

# They cost start-up time on every rank.
UNUSED_PLUGINS = """
    cacheprovider doctest faulthandler junitxml legacypath logging pastebin setuponly setupplan
    stepwise terminalprogress unittest unraisableexception
"""


class Lister:
    def pytest_collection_finish(self, session):
        if not session.items:
            return
        layouts = getattr(session.items[0].module, "LAYOUTS", EVERY_LAYOUT)
        min_ranks = {}
        for item in session.items:
            marker = item.get_closest_marker("min_ranks")
            min_ranks[item.name] = marker.args[0] if marker else 1
        listing = {"layouts": [(layout.ranks, layout.mca) for layout in layouts], "min_ranks": min_ranks}
        Path(LISTING).write_text(json.dumps(listing))


class Runner:
    def __init__(self, layout, names):
        self._layout = layout
        self._names = names
        self._skip_reason = None

    @pytest.fixture(scope="session")
    def layout(self):
        return self._layout

    def pytest_collection_modifyitems(self, items):
        by_name = {item.name: item for item in items}
        items[:] = [by_name[name] for name in self._names] if items else []

    def pytest_collection_finish(self):
        # Not imported earlier, so that the file of cases decides who starts MPI.
        from mpi4py import MPI

        self._comm = MPI.COMM_WORLD.Dup()
        note_library_files()

    def pytest_runtest_logstart(self):
        self._skip_reason = None
        self._barrier()
        self._started = time.monotonic()

    def pytest_runtest_logreport(self, report):
        if report.failed:
            print(report.longreprtext, file=sys.stderr, flush=True)
            self._record("failed")
            os._exit(1)
        if report.skipped:
            self._skip_reason = report.longrepr[2].removeprefix("Skipped: ")

    def pytest_runtest_logfinish(self):
        self._record("passed" if self._skip_reason is None else "skipped", self._skip_reason)

    def pytest_sessionfinish(self):
        self._barrier()

    def _record(self, outcome, reason=None):
        with open(journal_name(self._comm.rank), "a") as journal:
            print(json.dumps([outcome, reason, time.monotonic() - self._started]), file=journal)

    def _barrier(self):
        # Native, so it does not rest on what is being tested; sleeping, as ranks may outnumber cores.
        request = self._comm.Ibarrier()
        while not request.Test():
            time.sleep(0.0002)


class Markers:
    def pytest_configure(self, config):
        config.addinivalue_line("markers", "min_ranks(n): leave the case out of smaller jobs")


def main(action, path, layout=None, *names):
    gc.freeze()
    gc.enable()
    folder = os.path.dirname(path)
    options = [path, "-c", os.devnull, "--rootdir", folder, "--noconftest", "--import-mode=importlib"]
    options += ["-qq", "-s", "--tb=short", "--strict-markers", "-p", "harness.fixtures"]
    for unused in UNUSED_PLUGINS.split():
        options += ["-p", f"no:{unused}"]
    os.environ["PYTEST_DISABLE_PLUGIN_AUTOLOAD"] = "1"
    os.environ.pop("PYTEST_ADDOPTS", None)
    if action == "list":
        return pytest.main([*options, "--collect-only"], plugins=[Markers(), Lister()])
    ranks, mca = json.loads(layout)
    return pytest.main(options, plugins=[Markers(), Runner(Layout(ranks, **mca), names)])


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:]))
