"""Running some files of a suite in one layout, and reading from the ranks' journals how each test ended.

A test that fails or hangs ends its job. The tests after it get a new job, and no test runs twice.
"""

import json
import os
import tempfile
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field

from exclusions import EXCLUSIONS
from harness import Job, Layout, launchers
from harness.batches import journal_name
from harness.jobs import TESTS, TIME_LIMIT, Result
from suites import Suite

MAX_JOBS = 25  # bounds the time that a thoroughly broken build can take


@dataclass
class Outcome:
    kind: str  # passed, skipped, excluded, failed or hung
    text: str = ""
    seconds: float = 0
    traffic: Counter[str] = field(default_factory=Counter)
    """What all ranks together gave to our engine: messages by transport, and collective calls. Also what
    it passed on to MPI, as `native METHOD`.
    """


def _merged(entries: list[dict]) -> Outcome:
    """A test that one rank skips and another runs has run."""
    chosen = min(entries, key=lambda entry: entry["kind"] != "passed")
    traffic = sum((Counter(entry.get("traffic")) for entry in entries), Counter())
    return Outcome(chosen["kind"], chosen.get("text", ""), chosen.get("seconds", 0), traffic)


@dataclass
class Session:
    suite: Suite
    layout: Layout
    files: list[str]
    """Those that are left to run."""
    patterns: Sequence[str] = ("*",)
    only: Sequence[str] = ()
    through_runner: bool = True
    time_limit: float = TIME_LIMIT
    """For each test."""
    outcomes: dict[str, Outcome] = field(default_factory=dict)

    def run(self) -> dict[str, Outcome]:
        for _ in range(MAX_JOBS):
            if self.files:
                self._read(*self._run_job())
        for file in self.files:
            self.outcomes[file] = Outcome("failed", f"Not run to its end: {MAX_JOBS} earlier tests failed.")
        return self.outcomes

    def _run_job(self) -> tuple[Result, list[list[dict]]]:
        plan = {
            **self.suite.plan(),
            "files": self.files,
            "patterns": self.patterns,
            "only": self.only,
            "done": list(self.outcomes),
            "excluded": [pattern for pattern, *_ in EXCLUSIONS.get(self.suite.name, ())],
        }
        runner = ["-m", self.suite.runner] if self.through_runner else []
        # In the launcher's own environment, which is what spawned children get.
        path = [self.suite.folder, self.suite.packages_folder, TESTS, os.environ.get("PYTHONPATH")]
        env = {"PYTHONPATH": os.pathsep.join(map(str, filter(None, path)))}
        launcher = launchers.able_to_spawn()
        launcher.env.update(env, **launchers.napping(self.layout.ranks))
        options = {"mca": self.layout.mca, "launcher": launcher}
        with tempfile.NamedTemporaryFile("w", suffix=".json") as file:
            json.dump(plan, file)
            file.flush()
            with Job([*runner, self.suite.rank_program, file.name], self.layout.ranks, **options) as job:
                result = job.wait(self.time_limit, progress=lambda: job.size_of(journal_name(0)))
                journals = [job.read(journal_name(rank)) for rank in range(self.layout.ranks)]
        return result, [[json.loads(line) for line in text.split("\n")[:-1]] for text in journals]

    def _read(self, result: Result, journals: list[list[dict]]) -> None:
        under_way: list[str] = []  # a file, and a test in it
        # A rank notes a test's end only once all have got there, so the longest journal speaks for all.
        for position, entry in enumerate(max(journals, key=len)):
            name, kind = entry["name"], entry["kind"]
            if kind == "started":
                under_way.append(name)
                continue
            if under_way[-1] == name:
                under_way.pop()
            if kind == "finished":
                self.files = self.files[1:]
            else:
                entries = [entry for journal in journals for entry in journal[position : position + 1]]
                self.outcomes[name] = _merged(entries)
        if result.status == 0 and not result.timed_out and not self.files:
            return
        fault = Outcome("hung" if result.timed_out else "failed", str(result))
        if not under_way:
            self.outcomes["the job's start" if self.files else "the job's exit"] = fault
            self.files = []
        else:
            self.outcomes[under_way[-1]] = fault
            if len(under_way) == 1:  # In its import, or in the set-up of a class.
                self.files = self.files[1:]
