"""Running one rank's lines, and noting all that they observe and that MPI makes certain."""

import contextlib
import inspect
import os
import time

from mpi4py import MPI

import ompi_py
from harness.programs import collectives, parcels
from harness.programs.parcels import envelope

HAS_GET_STATUS_ALL = MPI.Get_version() >= (4, 1)


def messages_sent():
    return sum(counts["messages_sent"] for counts in ompi_py.stats()["transports"].values())


def collectives_served():
    return sum(ompi_py.stats()["collectives"].values())


def poll(attempt):
    while not (answer := attempt()):
        os.sched_yield()
    return answer


def ask(call, requests, wants_status):
    """Makes one such call as Waitany. Gives the status and object, if any, of each request reported."""
    method, loads = getattr(MPI.Request, call), call.startswith(("wait", "test"))
    if call.endswith("any"):
        status = MPI.Status() if wants_status else None
        answer = method(requests, status)
        index = answer if call == "Waitany" else answer[0]
        return {} if index == MPI.UNDEFINED else {index: (status, answer[-1] if loads else None)}
    statuses = [] if wants_status else None
    answer = method(requests, statuses)
    if call == "waitall":
        answer = True, answer
    found, objects = answer if loads else (answer, None)
    if call.endswith("all"):
        found = range(len(requests)) if found else ()
    return {
        index: (statuses[place] if wants_status else None, objects[place] if loads else None)
        for place, index in enumerate(found or ())
    }


class Run:
    """Its public methods are the words of a program."""

    def __init__(self, program, label, signals, **comms):
        self.observations = []  # Pairs of a line's number and a value.
        self._signals = signals
        self._uncounted, served = messages_sent(), collectives_served()
        # A crash's traceback shows this name.
        self._name = f"<seed {program.seed}, rank {signals.rank}, {label}>"
        words = {name: getattr(self, name) for name in vars(Run) if not name.startswith("_")}
        constants = {name: getattr(MPI, name) for name in ("ANY_SOURCE", "ANY_TAG", "PROC_NULL")}
        names = vars(parcels) | vars(collectives) | words | constants | comms | {"sleep": time.sleep}
        exec(compile("\n".join(program.lines[signals.rank]), self._name, "exec"), names)
        self.messages_sent = messages_sent() - self._uncounted
        self.collectives_served = collectives_served() - served
        poll(signals.Ibarrier().Test)  # Only now may the buffers of freed requests go.
        for parcel in names.values():
            if isinstance(parcel, parcels.Buffer):
                parcel.free_datatype()
        names.clear()

    def _line(self):
        frame = inspect.currentframe()
        while frame.f_code.co_filename != self._name:
            frame = frame.f_back
        return frame.f_lineno

    def _wants_status(self):
        return self._line() % 4 != 0

    def see(self, value):
        self.observations.append((self._line(), value))

    def signal(self, rank):
        poll(self._signals.Isend(b"", rank).Test)

    def await_signal(self, rank):
        poll(self._signals.Irecv(bytearray(), rank).Test)

    @contextlib.contextmanager
    def collective(self):
        """Leaves its messages out of the count, since their number is the engine's choice."""
        before = messages_sent()
        yield
        self._uncounted += messages_sent() - before

    def receive(self, parcel, call, *arguments):
        status = MPI.Status() if self._wants_status() else None
        self.see(parcel.observe(status, call(*arguments, status)))

    def receive_from_all(self, comm, count, new_parcel):
        arrivals = []
        for _ in range(count):
            parcel, status = new_parcel(), MPI.Status()
            if isinstance(parcel, parcels.Buffer):
                seen = parcel.observe(status, comm.Recv(parcel.content, status=status))
                parcel.free_datatype()
            else:
                seen = parcel.observe(status, comm.recv(status=status))
            arrivals.append((status.source, seen))
        self.see(sorted(arrivals, key=lambda arrival: arrival[0]))

    def probe(self, call, *arguments):
        status = MPI.Status()
        answer = poll(lambda: call(*arguments, status))
        self.see((answer.__class__, envelope(status)))
        return answer

    def complete(self, call, parcel):
        status = MPI.Status() if self._wants_status() else None
        if call.__name__ == "wait":
            answer = call(status)
        elif call.__name__ == "test":
            while not (answer := call(status))[0]:
                os.sched_yield()
            answer = answer[1]
        else:
            answer = poll(lambda: call(status))
        self.see((parcel.observe(status, answer), bool(call.__self__)))

    def peek(self, call, requests, due):
        """`due` maps the places of the requests that are sure to complete to their parcels."""
        if not HAS_GET_STATUS_ALL:
            return
        wanted = 1 if call.endswith("any") else len(due)
        while len(reports := ask(call, requests, True)) < wanted:
            self._signals.Iprobe(tag=1)  # MPICH's own Get_status_some makes no progress.
            os.sched_yield()
        if wanted < len(due):
            self.see(reports.keys() <= due.keys())  # Which one is a matter of timing.
        else:
            self._see_reports(reports, due)

    def complete_list(self, call, requests, due):
        reports = ask(call, requests, self._wants_status())
        while not reports.keys() >= due.keys():
            news = poll(lambda: ask(call, requests, self._wants_status()))
            assert not news.keys() & reports.keys(), f"{call} has reported a request twice"
            reports |= news
        self._see_reports(reports, due)
        self.see([bool(request) for request in requests])

    def _see_reports(self, reports, due):
        for index, (status, obj) in sorted(reports.items()):
            self.see((index, due[index].observe(status, obj) if index in due else (envelope(status), obj)))
