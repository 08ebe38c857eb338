"""Start one job under mpiexec, wait for it within a time limit, and leave nothing of it running.

A job works in an empty folder of its own, so it imports the installed packages and never the checkout.
"""

import contextlib
import json
import os
import re
import shlex
import signal
import subprocess
import sys
import tempfile
import time
from dataclasses import dataclass
from pathlib import Path

from harness import launchers
from harness.layouts import with_pml

TESTS = Path(__file__).resolve().parents[1]
CHECKOUT = TESTS.parent
TIME_LIMIT = float(os.environ.get("OMPI_PY_TEST_TIME_LIMIT", "60"))
MCA_PREFIX = "OMPI_PY_MCA_"
LIBRARY_FILES = "library-files"
# A line of a stack from faulthandler that only tells how the test came to be called.
RUNNERS_FRAME = re.compile(
    r'^  File "(.*/(_pytest|pluggy)/.*|.*/runpy\.py|<frozen runpy>)", line \S+ in .*\n?', re.MULTILINE
)


@dataclass(frozen=True)
class Result:
    """`stdout` and `stderr` hold one string per rank; `status` is mpiexec's."""

    status: int
    timed_out: bool
    stdout: list
    stderr: list
    launcher_output: str

    def check(self):
        __tracebackhide__ = True
        if self.timed_out or self.status != 0:
            raise AssertionError(str(self))
        return self

    def __str__(self):
        ending = "passed its time limit" if self.timed_out else f"ended with status {self.status}"
        sections = [f"The job {ending}."]
        for rank, (stdout, stderr) in enumerate(zip(self.stdout, self.stderr, strict=True)):
            sections.append(f"--- rank {rank} ---\n{stdout}{RUNNERS_FRAME.sub('', stderr)}".rstrip())
        if self.launcher_output:
            sections.append(f"--- mpiexec ---\n{self.launcher_output}".rstrip())
        return "\n".join(sections)


class Job:
    """`python ARGUMENTS` on each rank, running for the length of a `with` block.

    `mca` gives parameters and `env` variables to all ranks; `rank_env` maps a rank to its own variables.
    """

    def __init__(self, arguments, ranks, *, mca=None, env=None, rank_env=None, launcher=None):
        self._arguments = [str(argument) for argument in arguments]
        self._launcher = launcher or launchers.shared_memory()
        common = {MCA_PREFIX + name: value for name, value in with_pml(mca or {}).items()} | (env or {})
        self._rank_env = [common | (rank_env or {}).get(rank, {}) for rank in range(ranks)]
        self._ranks = range(ranks)

    def __enter__(self):
        self._temporary = tempfile.TemporaryDirectory(prefix="job-")
        self.folder = Path(self._temporary.name).resolve()
        for rank in self._ranks:
            (self.folder / f"{rank}.sh").write_text(self._rank_script(rank))
        start = self.folder / "start.sh"
        start.write_text(f'cd {shlex.quote(str(self.folder))} && . "./${{PMIX_RANK:-${{PMI_RANK:-0}}}}.sh"\n')
        with open(self.folder / "mpiexec.out", "wb") as output:
            self._process = subprocess.Popen(
                [*self._launcher.command, "-n", str(len(self._ranks)), "sh", start],
                cwd=self.folder,
                env=_inherited_env() | self._launcher.env | {"TMPDIR": str(self.folder)},
                stdin=subprocess.DEVNULL,
                stdout=output,
                stderr=subprocess.STDOUT,
                start_new_session=True,
            )
        return self

    def __exit__(self, *exception):
        self._end()
        for path in self.read(LIBRARY_FILES).split():
            Path(path).unlink(missing_ok=True)
        self._temporary.cleanup()

    def wait(self, time_limit=TIME_LIMIT, progress=lambda: None):
        """Wait for the end. The time limit starts afresh whenever the value of `progress()` changes."""
        seen, since = progress(), time.monotonic()
        looks_without_ranks = 0
        while not self._ends_within(0.1) and time.monotonic() - since < time_limit:
            looks_without_ranks += self._ranks_are_gone()
            if looks_without_ranks == 150:
                # Open MPI's can deadlock when a rank fails while others finalize. It now fails too.
                os.killpg(self._process.pid, signal.SIGKILL)
            if (now := progress()) != seen:
                seen, since = now, time.monotonic()
        timed_out = self._process.poll() is None
        if timed_out:
            self._abort_ranks()
            self._ends_within(3)
        self._end()
        stdout = [self.read(f"{rank}.out") for rank in self._ranks]
        stderr = [self.read(f"{rank}.err") for rank in self._ranks]
        for text in stderr:  # Even where the job is meant to fail.
            assert not re.search(r"ERROR: \w+Sanitizer|\d: runtime error: ", text), text
        return Result(self._process.returncode, timed_out, stdout, stderr, self.read("mpiexec.out"))

    def read(self, name):
        """The text of a file in the job's folder; empty if it is not there."""
        path = self.folder / name
        return path.read_text(errors="replace") if path.exists() else ""

    def size_of(self, name):
        path = self.folder / name
        return path.stat().st_size if path.exists() else 0

    def signal_ranks(self, number):
        self._signal(self._rank_pids(), number)

    def _rank_pids(self):
        return [int(pid) for rank in self._ranks if (pid := self.read(f"{rank}.pid").strip())]

    def _is_running(self, pid):
        """The folder tells a process of this job from a later one that was given the same id."""
        try:
            return Path(f"/proc/{pid}/cwd").readlink() == self.folder
        except OSError:
            return False

    def _signal(self, pids, number):
        for pid in filter(self._is_running, pids):
            with contextlib.suppress(OSError):
                os.kill(pid, number)

    def _abort_ranks(self):
        """faulthandler then prints where each rank is stuck.

        The launcher is stopped until all have done so, or the first to end would have it kill the others.
        """
        ranks, parents = self._rank_pids(), set()
        for pid in filter(self._is_running, ranks):
            with contextlib.suppress(OSError):
                parents.add(int(Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()[1]))
        try:
            self._signal(parents, signal.SIGSTOP)
            self._signal(ranks, signal.SIGABRT)
            self._signal(ranks, signal.SIGCONT)  # A test may have left one stopped.
            deadline = time.monotonic() + 15
            while any(map(self._is_running, ranks)) and time.monotonic() < deadline:
                time.sleep(0.01)
        finally:
            self._signal(parents, signal.SIGCONT)

    def _ranks_are_gone(self):
        pids = (self.read(f"{rank}.pid").strip() for rank in self._ranks)
        return all(pid and not os.path.exists(f"/proc/{pid}/cwd") for pid in pids)

    def _rank_script(self, rank):
        settings = [f"{name}={value}" for name, value in self._rank_env[rank].items()]
        command = shlex.join(["env", *settings, sys.executable, "-u", "-X", "faulthandler", *self._arguments])
        return f"ulimit -c 0\necho $$ >{rank}.pid\nexec {command} >{rank}.out 2>{rank}.err\n"

    def _ends_within(self, seconds):
        with contextlib.suppress(subprocess.TimeoutExpired):
            self._process.wait(seconds)
        return self._process.returncode is not None

    def _end(self):
        self.signal_ranks(signal.SIGKILL)  # launchers move the ranks out of the job's process group
        if self._process.poll() is None:
            os.killpg(self._process.pid, signal.SIGTERM)  # lets the MPI library remove its own files
            if not self._ends_within(3):
                os.killpg(self._process.pid, signal.SIGKILL)
                self._process.wait()


def note_library_files():
    """For a rank that may be killed: the MPI library would leave these, so the `Job` removes them."""
    paths = re.findall(r"/dev/shm/(?:mpich_shm_|sm_segment)\S+", Path("/proc/self/maps").read_text())
    with open(LIBRARY_FILES, "a") as notes:
        notes.write(" ".join(paths) + "\n")


def _inherited_env():
    env = {name: value for name, value in os.environ.items() if not name.upper().startswith(MCA_PREFIX)}
    inherited = [Path(entry).resolve() for entry in env.get("PYTHONPATH", "").split(os.pathsep) if entry]
    env["PYTHONPATH"] = os.pathsep.join(str(path) for path in (TESTS, *inherited) if path != CHECKOUT)
    env.pop("PYTHONDONTWRITEBYTECODE", None)  # or each rank would compile the harness and its cases anew
    env["OPENBLAS_NUM_THREADS"] = "1"  # NumPy's thread pool would spin on the cores that the ranks need
    return env


def run_python(arguments, ranks=2, *, time_limit=TIME_LIMIT, **options):
    """Run a `Job` to its end. A hang fails the test, so that it cannot pass for an expected error."""
    __tracebackhide__ = True
    with Job(arguments, ranks, **options) as job:
        result = job.wait(time_limit)
    return result.check() if result.timed_out else result


def run_for_json(arguments, ranks=2, **mca):
    """Run a job that must succeed. Returns the JSON that each rank printed, and the result."""
    __tracebackhide__ = True
    result = run_python(arguments, ranks, mca=mca).check()
    return [json.loads(text) for text in result.stdout], result


def run_script(text, ranks=2, **options):
    """`run_python` for a line or two of text, or a sample from the manual. Longer programs are files."""
    __tracebackhide__ = True
    with tempfile.TemporaryDirectory(prefix="script-") as folder:
        path = Path(folder, "script.py")
        path.write_text(text)
        return run_python([path], ranks, **options)
