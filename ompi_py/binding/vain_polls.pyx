"""A loop of polls is a wait that the watcher never sees. So now and then a poll that fails looks further."""

from ompi_py.system.linux cimport MILLISECOND

from ompi_py.diagnose.introspect import EngineView
from ompi_py.diagnose.mixed_traffic import Polls


cdef enum:
    LOOK_INTERVAL = 250 * MILLISECOND


cdef object polls = None


cdef object begin_look(Communicator comm):
    global next_look, polls
    next_look = clock_ns(CLOCK_MONOTONIC_COARSE) + LOOK_INTERVAL
    polls = polls or Polls(EngineView(comm.pml))
    return polls


cdef int look_for_native(Communicator comm, str call, list envelopes) except -1:
    """For receives and probes of ours."""
    begin_look(comm).of_ours(call, envelopes)
    return 0


cdef int look_for_ours(Communicator comm, str call, tuple envelope) except -1:
    """For a native receive."""
    begin_look(comm).of_native(call, envelope)
    return 0
