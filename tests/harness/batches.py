"""Run the cases of one file in one job, and work out from the ranks' journals how each of them ended.

A case passes only if every rank says so. One that fails or hangs ends its job; the cases after it get a
new job, and no case runs twice.
"""

import json
from dataclasses import dataclass

from harness import launchers
from harness.jobs import TIME_LIMIT, Job

LISTING = "listing.json"
MAX_JOBS = 6  # bounds the time that a thoroughly broken build can take


@dataclass(frozen=True)
class Outcome:
    kind: str  # passed, skipped or failed
    text: str = ""
    seconds: float = 0


def journal_name(rank):
    return f"{rank}.journal"


def list_cases(path):
    """As JSON, the file's layouts and each case's fewest ranks. Importing it starts MPI, so a job does it."""
    with Job(["-m", "harness.rank", "list", path], 1) as job:
        result = job.wait()
        return job.read(LISTING) if result.status == 0 else json.dumps({"error": str(result)})


def run_cases(path, layout, names, time_limit=TIME_LIMIT):
    """An `Outcome` for each name. The time limit applies to each case."""
    outcomes = []
    for _ in range(MAX_JOBS):
        if len(outcomes) < len(names):
            outcomes += _run_job(path, layout, names[len(outcomes) :], time_limit)
    not_run = Outcome("failed", f"Not run: {MAX_JOBS} earlier cases in this file and layout failed.")
    return dict.fromkeys(names, not_run) | dict(zip(names, outcomes, strict=False))


def _run_job(path, layout, names, time_limit):
    """The outcomes of the leading cases, up to and including the first that did not finish."""
    arguments = ["-m", "harness.rank", "run", path, json.dumps([layout.ranks, layout.mca]), *names]
    with Job(arguments, layout.ranks, mca=layout.mca, env=launchers.napping(layout.ranks)) as job:
        result = job.wait(time_limit, progress=lambda: job.size_of(journal_name(0)))
        journals = [job.read(journal_name(rank)).splitlines() for rank in range(layout.ranks)]

    outcomes = []
    for lines in zip(*journals, strict=False):
        entries = [json.loads(line) for line in lines]
        reasons = {kind: reason for kind, reason, _ in entries}
        if "failed" in reasons:
            break
        kind = "skipped" if "skipped" in reasons else "passed"
        outcomes.append(Outcome(kind, reasons[kind] or "", max(seconds for *_, seconds in entries)))

    if len(outcomes) < len(names):
        verb = "hung" if result.timed_out else "failed"
        outcomes.append(Outcome("failed", f"{names[len(outcomes)]} {verb} in layout {layout}.\n{result}"))
    elif result.timed_out or result.status != 0:
        outcomes[-1] = Outcome("failed", f"The job did not exit cleanly after this, its last case.\n{result}")
    return outcomes
