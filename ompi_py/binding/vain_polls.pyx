"""A loop of polls is a wait that the watcher never sees. So now and then a poll that fails looks further."""

from ompi_py.system.linux cimport MILLISECOND

from ompi_py.diagnose.introspect import EngineView
from ompi_py.diagnose.mixed_traffic import Polls


cdef enum:
    LOOK_INTERVAL = 250 * MILLISECOND
    # A loop may poll for several messages and then sleep. A single look would always fall on the first.
    ENVELOPES_PER_LOOK = 32
    SLOW_POLL = 12 * MILLISECOND


cdef object polls = None
cdef Py_ssize_t envelopes_seen = 0
cdef int64_t last_poll = 0


cdef object begin_look(Communicator comm, Py_ssize_t envelopes):
    global envelopes_seen, last_poll, next_look, polls
    cdef int64_t now = clock_ns(CLOCK_MONOTONIC_COARSE)
    # Beside a busy thread each of these polls waits long for the GIL, so slow ones count for more.
    envelopes_seen += max(envelopes, 1, min(now - last_poll, <int64_t>SLOW_POLL) // MILLISECOND)
    last_poll = now
    if envelopes_seen >= ENVELOPES_PER_LOOK:
        envelopes_seen, next_look = 0, now + LOOK_INTERVAL
    polls = polls or Polls(EngineView(comm.pml))
    return polls


cdef int look_for_native(Communicator comm, str call, list envelopes) except -1:
    """For receives and probes of ours."""
    begin_look(comm, len(envelopes)).of_ours(call, envelopes)
    return 0


cdef int look_for_ours(Communicator comm, str call, tuple envelope, request) except -1:
    """For a native receive."""
    begin_look(comm, 1).of_native(call, envelope, request)
    return 0
