"""Jobs that stay alive and take turns, so that rivals are timed a fraction of a second apart.

Each rank connects to a Unix socket (apps_programs/stopwatch.py is that side), runs the timed part once for
every byte that it is sent, and answers with a line of JSON. Between its turns a job is stopped, so that
none of its threads takes time from the rival.
"""

import contextlib
import json
import os
import select
import signal
import socket
import tempfile
from collections.abc import Iterator, Mapping, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from typing import Any

from comparison.processes import JobError, execute

RANKS = 2
POLL_SECONDS = 0.05


class LiveJob:
    """A job between `launch` and its end. Every wait here ends with the job, which has a time limit."""

    def __init__(self, label: str, ending: Future[str]) -> None:
        self._label, self._ending = label, ending
        self._connections: list[socket.socket] = []
        self._pids: list[int] = []

    def run(self) -> list[dict[str, float]]:
        """Run the timed part once, and return each rank's report."""
        self._signal(signal.SIGCONT)
        for connection in self._connections:
            with contextlib.suppress(ConnectionError):  # reading gives the reason
                connection.sendall(b"!")
        reports = [self._read(connection) for connection in self._connections]
        self._signal(signal.SIGSTOP)
        if not all(report["right"] for report in reports):
            raise JobError(f"{self._label}: its self-check failed")
        return reports

    def greet(self, listener: socket.socket, runner: bool) -> None:
        """Wait until every rank is ready."""
        for _ in range(RANKS):
            self._wait_for(listener)
            self._connections.append(listener.accept()[0])
            hello = self._read(self._connections[-1])
            self._pids.append(hello["pid"])
            if hello["ranks"] != RANKS:
                raise JobError(f"{self._label}: {hello['ranks']} ranks; is the launcher this MPI's?")
            if hello["runner"] != runner:
                raise JobError(f"{self._label}: ompi-py was {'not ' if runner else ''}loaded")
        self._signal(signal.SIGSTOP)

    def finish(self) -> None:
        """Let the job end by itself, which it must do cleanly."""
        self._signal(signal.SIGCONT)
        self._hang_up()
        self._check_ending()

    def kill(self) -> None:
        """End whatever is left of the job."""
        self._signal(signal.SIGKILL)
        self._hang_up()

    def _hang_up(self) -> None:
        self._pids.clear()
        for connection in self._connections:
            connection.close()

    def _signal(self, number: int) -> None:
        for pid, connection in zip(self._pids, self._connections, strict=False):
            hang_up = select.poll()
            hang_up.register(connection, select.POLLHUP)
            if not hang_up.poll(0):  # or the rank has ended, and its number may be another process's
                with contextlib.suppress(ProcessLookupError):
                    os.kill(pid, number)

    def _read(self, connection: socket.socket) -> dict[str, Any]:
        line = b""
        while not line.endswith(b"\n"):
            self._wait_for(connection)
            try:
                part = connection.recv(4096)
            except ConnectionError:
                part = b""
            if not part:
                self._check_ending()
                raise JobError(f"{self._label}: a rank ended early")
            line += part
        report: dict[str, Any] = json.loads(line)
        return report

    def _wait_for(self, source: socket.socket) -> None:
        while not select.select([source], [], [], POLL_SECONDS)[0]:
            if self._ending.done():
                self._check_ending()
                raise JobError(f"{self._label}: it ended early\n{self._ending.result()[-4000:]}")

    def _check_ending(self) -> None:
        try:
            self._ending.result()
        except JobError as error:
            raise JobError(f"{self._label}: {error}") from None


@contextlib.contextmanager
def launch(
    command: Sequence[str], variables: Mapping[str, str], runner: bool, time_limit: int
) -> Iterator[LiveJob]:
    """Start a job, and give it once it is ready for its first turn. Raises JobError if it fails or hangs."""
    with (
        tempfile.TemporaryDirectory() as folder,
        ThreadPoolExecutor(1) as thread,
        socket.socket(socket.AF_UNIX) as listener,
    ):
        address = f"{folder}/turns"
        listener.bind(address)
        listener.listen()
        ending = thread.submit(execute, command, {**variables, "APPS_SOCKET": address}, time_limit)
        job = LiveJob("with the runner" if runner else "without the runner", ending)
        try:
            job.greet(listener, runner)
            yield job
            job.finish()
        finally:
            job.kill()
