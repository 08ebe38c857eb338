"""Shows each case of a file in a `cases` folder as a pytest result of its own: FILE::LAYOUT::CASE.

With pytest-xdist, several jobs run at once. A worker gets a whole job of cases, or a whole file of tests.
"""

import functools
import json
import shutil
import tempfile
from pathlib import Path

import pytest

from harness import launchers
from harness.batches import list_cases, run_cases
from harness.layouts import THREE_LAYOUTS, Layout, share_of
from harness.once import make_once

LISTINGS = pytest.StashKey[Path]()


@pytest.fixture(params=THREE_LAYOUTS, ids=str)
def layout(request):
    """Repeats a test on one node, on one rank per node and on uneven nodes."""
    return request.param


def pytest_addoption(parser):
    parser.addoption(
        "--share-layouts",
        action="store_true",
        help="of each file's layouts beyond the main four, run half; the other MPI runs the rest",
    )


def pytest_configure(config):
    config.addinivalue_line("python_files", "cases/*.py")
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


def pytest_collection_modifyitems(config, items):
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
    if module_path.parent.name == "cases":
        return CaseFile.from_parent(parent, path=module_path)
    return None


class CaseFile(pytest.File):
    def _list(self, path, wait):
        listing = self.config.stash[LISTINGS] / "-".join(path.parts[1:])[-200:]
        make_once(listing, lambda draft: draft.write_text(list_cases(path)), wait)
        return listing

    def collect(self):
        if hasattr(self.config, "workerinput"):  # Rather than wait for another worker, list the next file.
            for path in sorted(self.path.parent.glob("*.py")):
                self._list(path, wait=False)
        listing = json.loads(self._list(self.path, wait=True).read_text())
        if "error" in listing:
            raise self.CollectError(listing["error"])
        layouts = [Layout(ranks, **mca) for ranks, mca in listing["layouts"]]
        if self.config.getoption("share_layouts"):
            layouts = share_of(layouts, int(launchers.is_open_mpi()))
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
