"""Like rank.py, for a library whose tests are pytest's, or are scripts: library_rank.py PLAN"""

import json
import os
import runpy
import sys
import traceback
from pathlib import Path

import pytest
from journal import Journal


class InStep:
    """A plugin that runs the plan's tests, in its order of files."""

    def __init__(self, journal: Journal, files: dict[str, Path]) -> None:
        self._journal, self._files = journal, files

    def pytest_runtestloop(self, session: pytest.Session) -> bool:
        if session.testsfailed:
            raise session.Interrupted("a file could not be imported")
        for file, path in self._files.items():
            self._journal.note(file, "started")
            named = [(f"{file}.{item.getmodpath()}", item) for item in session.items if item.path == path]
            for name, item in named:
                if self._journal.admits(name):
                    self._journal.start(name)
                    item.ihook.pytest_runtest_protocol(item=item, nextitem=None)
                    self._journal.stop(name)
            self._journal.finish(file)
        return True

    def pytest_runtest_logreport(self, report: pytest.TestReport) -> None:
        if report.failed:
            self._journal.fail(report.longreprtext)
        if report.skipped:
            self._journal.skip(report.longreprtext)


def run_scripts(journal: Journal, files: dict[str, Path]) -> None:
    """Each is one test. A pool's workers end theirs by `sys.exit`."""
    for file, path in files.items():
        journal.note(file, "started")
        if journal.admits(name := f"{file}.__main__"):
            journal.start(name)
            try:
                runpy.run_path(str(path), run_name="__main__")
            except BaseException as ending:
                if not isinstance(ending, SystemExit) or ending.code:
                    journal.fail(traceback.format_exc())
            journal.stop(name)
        journal.finish(file)


def main(plan: dict) -> int:
    files = {file: Path(plan["folder"], "tests", f"{file}.py") for file in plan["files"]}
    os.environ.update(plan["variables"], PYTEST_DISABLE_PLUGIN_AUTOLOAD="1", PYTEST_ADDOPTS="")
    journal = Journal(plan)
    if plan["pytest_options"] is None:
        run_scripts(journal, files)
        return 0
    # pytest would look upwards for its settings, and find ours.
    options = ["-c", os.devnull, "--rootdir", plan["folder"], "--confcutdir", plan["folder"]]
    options += ["-s", "--tb=short", "-p", "no:cacheprovider", *plan["pytest_options"]]
    return pytest.main([*options, *map(str, files.values())], plugins=[InStep(journal, files)])


if __name__ == "__main__":
    sys.exit(main(json.loads(Path(sys.argv[1]).read_text())))
