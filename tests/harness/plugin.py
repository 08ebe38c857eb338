"""Shows each case of a file in a `cases` folder as a pytest result of its own: FILE::LAYOUT::CASE."""

import functools

import pytest

from harness.batches import list_cases, run_cases
from harness.layouts import THREE_LAYOUTS


@pytest.fixture(params=THREE_LAYOUTS, ids=str)
def layout(request):
    """Repeats a test on one node, on one rank per node and on uneven nodes."""
    return request.param


def pytest_configure(config):
    config.addinivalue_line("python_files", "cases/*.py")


@pytest.hookimpl(tryfirst=True)
def pytest_pycollect_makemodule(module_path, parent):
    if module_path.parent.name == "cases":
        return CaseFile.from_parent(parent, path=module_path)
    return None


class CaseFile(pytest.File):
    def collect(self):
        try:
            layouts, min_ranks = list_cases(self.path)
        except AssertionError as error:
            raise self.CollectError(str(error)) from None
        for layout in layouts:
            names = [name for name, fewest in min_ranks.items() if fewest <= layout.ranks]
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
