"""Shows each case of a file `cases_*.py` as a pytest result of its own: FILE::LAYOUT::CASE.

With pytest-xdist, several jobs run at once. A worker gets a whole job of cases, or a whole file of tests.
"""

import collections
import functools
import json
import shutil
import tempfile
import zlib
from pathlib import Path

import pytest

from harness import launchers
from harness.batches import list_cases, run_cases
from harness.layouts import THREE_LAYOUTS, Layout, share_of
from harness.once import make_once

CASE_FILES = "cases_*.py"
LISTINGS = pytest.StashKey[Path]()


@pytest.fixture(params=THREE_LAYOUTS, ids=str)
def layout(request):
    """Repeats a test on one node, on one rank per node and on uneven nodes."""
    return request.param


def pytest_addoption(parser):
    parser.addoption(
        "--share-layouts",
        action="store_true",
        help="run half of each file's layouts and of each test's parameters; the other MPI runs the rest",
    )
    parser.addoption("--without-slow", action="store_true", help="leave out the tests that are marked slow")


def pytest_configure(config):
    config.addinivalue_line("python_files", CASE_FILES)
    config.addinivalue_line("markers", "slow: takes too long for every run")
    config.addinivalue_line("markers", "unshared: about one MPI's ways, so each runs all its parameters")
    config.addinivalue_line("markers", "unit: of one part, and the same on either MPI")
    if hasattr(config, "workerinput"):
        config.stash[LISTINGS] = Path(config.workerinput["listings"])
        return
    config.stash[LISTINGS] = Path(tempfile.mkdtemp(prefix="listings-"))
    config.add_cleanup(functools.partial(shutil.rmtree, config.stash[LISTINGS]))


@pytest.hookimpl(optionalhook=True)
def pytest_configure_node(node):
    node.workerinput["listings"] = str(node.config.stash[LISTINGS])


@pytest.hookimpl(optionalhook=True)
def pytest_xdist_make_scheduler(config, log):
    from xdist.scheduler import LoadScopeScheduling

    class ByJob(LoadScopeScheduling):
        def _split_scope(self, nodeid):
            return nodeid.partition("[")[0].rpartition("::")[0]

    config.option.loadscopereorder = False
    return ByJob(config, log)


def _own_half(name):
    """Which half is this MPI's. It varies with the name, so that each MPI meets every kind of layout."""
    return (zlib.crc32(name.encode()) + launchers.is_open_mpi()) % 2


def _left_to_the_other_mpi(items):
    variants = collections.defaultdict(list)
    for item in items:
        # CI runs the unit tests on one MPI only.
        is_shared = not any(map(item.get_closest_marker, ("unit", "unshared")))
        if is_shared and hasattr(item, "callspec"):
            variants[item.path, item.originalname].append(item)
    # By the parity of the bits, so that a parameter with two values does not always fall to one MPI.
    return [
        item
        for (_, name), group in variants.items()
        for index, item in enumerate(group)
        if len(group) > 1 and index.bit_count() % 2 != _own_half(name)
    ]


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(config, items):
    left_out = set(_left_to_the_other_mpi(items) if config.getoption("share_layouts") else ())
    if config.getoption("without_slow"):
        left_out.update(item for item in items if item.get_closest_marker("slow"))
    config.hook.pytest_deselected(items=list(left_out))
    items[:] = [item for item in items if item not in left_out]
    if hasattr(config, "workerinput"):  # The jobs of cases are short, so the workers end together.
        items.sort(key=lambda item: isinstance(item, Case))


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport(item, call):
    """For --durations: a case's own time, rather than the whole job's for the first of them."""
    report = yield
    if isinstance(item, Case) and call.when == "call" and report.passed:
        report.duration = item.parent.outcomes[item.name].seconds
    return report


@pytest.hookimpl(tryfirst=True)
def pytest_pycollect_makemodule(module_path, parent):
    if module_path.match(CASE_FILES):
        return CaseFile.from_parent(parent, path=module_path)
    return None


class CaseFile(pytest.File):
    def _list(self, path, wait):
        listing = self.config.stash[LISTINGS] / "-".join(path.parts[1:])[-200:]
        make_once(listing, lambda draft: draft.write_text(list_cases(path)), wait)
        return listing

    def collect(self):
        if hasattr(self.config, "workerinput"):  # Rather than wait for another worker, list the next file.
            for path in sorted(self.path.parent.glob(CASE_FILES)):
                self._list(path, wait=False)
        listing = json.loads(self._list(self.path, wait=True).read_text())
        if "error" in listing:
            raise self.CollectError(listing["error"])
        layouts = [Layout(ranks, **mca) for ranks, mca in listing["layouts"]]
        if self.config.getoption("share_layouts"):
            layouts = share_of(layouts, _own_half(self.path.name))
        for layout in layouts:
            names = [name for name, fewest in listing["min_ranks"].items() if fewest <= layout.ranks]
            yield Batch.from_parent(self, name=str(layout), layout=layout, names=names)


class Batch(pytest.Collector):
    def __init__(self, *, layout, names, **node):
        super().__init__(**node)
        self._layout = layout
        self._names = names

    def collect(self):
        return [Case.from_parent(self, name=name) for name in self._names]

    @functools.cached_property
    def outcomes(self):
        selected = [item.name for item in self.session.items if item.parent is self]
        return run_cases(self.path, self._layout, selected)


class Case(pytest.Item):
    def runtest(self):
        outcome = self.parent.outcomes[self.name]
        if outcome.kind == "skipped":
            pytest.skip(outcome.text)
        if outcome.kind == "failed":
            pytest.fail(outcome.text, pytrace=False)

    def repr_failure(self, excinfo, style=None):
        if excinfo.errisinstance(pytest.fail.Exception):
            return str(excinfo.value)
        return super().repr_failure(excinfo, style)

    def reportinfo(self):
        return self.path, 0, f"{self.path.stem} {self.parent.name} {self.name}"
