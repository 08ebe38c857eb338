"""Judging a session: what did not pass but does on the peer, and calls that did not take our path."""

import dataclasses
from collections import Counter
from dataclasses import dataclass

from sessions import Outcome, Session

FAULTS = ("failed", "hung")


@dataclass
class Verdict:
    outcomes: dict[str, Outcome]
    problems: dict[str, str]
    """A headline, and the details."""
    failing_on_the_peer: list[str]


def file_of(test: str) -> str:
    return test.partition(".")[0]


def _baseline(session: Session, tests: list[str]) -> dict[str, Outcome]:
    files = sorted({file_of(test) for test in tests} & set(session.suite.files()))
    if not session.suite.has_baseline or not files:
        return {}
    return dataclasses.replace(session, files=files, only=tests, through_runner=False, outcomes={}).run()


def _stray_traffic(session: Session, files: list[str], outcomes: dict[str, Outcome]) -> dict[str, str]:
    problems = {}
    for file in sorted(set(files) & session.suite.traffic.keys()):
        seen = sum(
            (outcome.traffic for test, outcome in outcomes.items() if file_of(test) == file), Counter()
        )
        wanted = session.suite.traffic[file](session.layout)
        if session.layout.is_checked and session.layout.ranks > 1 and wanted:
            wanted = wanted | {"csum"}
        unused = wanted - seen.keys()
        if unused:
            headline = f"{file} sent nothing through our {', '.join(sorted(unused))}"
            problems[headline] = f"ompi_py.stats() counted {dict(seen)}"
    return problems


def _native_calls(session: Session, outcomes: dict[str, Outcome]) -> dict[str, str]:
    problems = {}
    for test, outcome in outcomes.items():
        calls = {name: count for name, count in outcome.traffic.items() if name.startswith("native ")}
        if calls and session.suite.must_be_ours(file_of(test), session.layout):
            problems[f"{test} left calls to MPI"] = f"ompi_py.stats() counted {calls}"
    return problems


def _missing_faults(session: Session, outcomes: dict[str, Outcome]) -> dict[str, str]:
    seen = sum((outcome.traffic for outcome in outcomes.values()), Counter())
    expected = seen["csum"] * float(session.layout.mca.get("btl_fault_rate", 0))
    if seen["damaged"] or expected < 100:  # A short run may have none by chance.
        return {}
    return {"no injected fault was caught": 'ompi_py.stats()["csum_errors"] stayed 0'}


def judge(session: Session) -> Verdict:
    files = session.files
    outcomes = session.run()
    doubtful = [test for test, outcome in outcomes.items() if outcome.kind in (*FAULTS, "skipped")]
    on_peer = _baseline(session, doubtful)
    verdict = Verdict(outcomes, {}, [])
    for test in doubtful:
        ours, theirs = outcomes[test], on_peer.get(test)
        if theirs is not None and ours.kind in FAULTS and theirs.kind in (ours.kind, "hung"):
            verdict.failing_on_the_peer.append(test)
        elif theirs is None or theirs.kind == "passed" or ours.kind in FAULTS:
            verdict.problems[f"{test} {ours.kind}"] = ours.text
    if list(session.patterns) == ["*"]:
        verdict.problems |= _stray_traffic(session, files, outcomes) | _missing_faults(session, outcomes)
    verdict.problems |= _native_calls(session, outcomes)
    return verdict
