"""mpi4py's probes, and the messages that a matched probe takes out of matching."""

cimport cython
cimport numpy as cnp

from ompi_py.binding.communicator cimport Communicator, constants, ours
from ompi_py.binding.pt2pt_args cimport RECEIVE, address_receive, open_buffer, open_pickle_buffer
from ompi_py.binding.request cimport Request, new_request
from ompi_py.binding.status cimport check_status, fill_status
from ompi_py.binding.vain_polls cimport envelope_of, is_look_due, look_for_native
from ompi_py.instrument.meter cimport note_server
from ompi_py.instrument.record cimport OURS, is_recording
from ompi_py.pml.engine cimport Unexpected
from ompi_py.pml.matching cimport Key
from ompi_py.pml.ob1 cimport Status, Transfer
from ompi_py.pml.probing cimport ProbeResult, drop_taken, probe as pml_probe, start_taken
from ompi_py.runtime.orphans cimport settle_orphans
from ompi_py.system.caller cimport OK, Caller, Outcome, python_caller, retake_gil

from mpi4py import MPI

from ompi_py.binding.errors import CallError, inherited_attribute

cnp.import_array()

cdef object NativeMessage = MPI.Message


@cython.final
@cython.no_gc
cdef class Message:
    """A message that a matched probe has taken. Like our requests, it passes for mpi4py's in Python."""

    cdef Communicator comm  # None once it is null.
    cdef Unexpected* taken
    cdef Key key
    cdef object __weakref__

    def __dealloc__(self):
        cdef Caller caller = python_caller()
        if self.taken != NULL:
            drop_taken(self.comm.engine, &caller, self.taken)
            retake_gil(&caller)

    @property
    def __class__(self):
        return NativeMessage

    def __bool__(self):
        return self.comm is not None

    def __eq__(self, other):
        if not isinstance(other, NativeMessage):
            return NotImplemented
        return self is other or not (self or other)

    def __repr__(self):
        return f"<ompi_py message, {'matched' if self else 'null'}, at {id(self):#x}>"

    def __reduce__(self):
        if self:
            raise ValueError("cannot serialize a message that is not null")
        return NativeMessage, ()

    def __getattr__(self, name):
        return inherited_attribute(self, name)

    cdef Request start(self, str call, buf, bint is_object):
        cdef Communicator comm = self.comm
        cdef Caller caller = python_caller()
        cdef Transfer incoming
        cdef int mode = RECEIVE
        cdef Request request = None
        if comm is not None:
            if is_object:
                owner = open_pickle_buffer(comm, call, None, &incoming, &mode)
            else:
                owner = open_buffer(comm, call, buf, True, &incoming)
            incoming.key, incoming.peer = self.key, comm.world_ranks[self.key.source]
            request = new_request(comm, owner, &incoming, mode)
        cdef Unexpected* taken = self.taken  # Only now, since another thread may have run meanwhile.
        if taken == NULL:
            raise CallError(MPI.ERR_REQUEST, f"{call}(): the message is null; it has been received")
        self.taken = NULL
        cdef Outcome outcome = start_taken(
            comm.engine, &caller, taken, &incoming, mode, &request.operation.request
        )
        retake_gil(&caller)
        if outcome != OK:
            self.taken = taken
            comm.raise_outcome(call, outcome, None)
        self.comm = None
        request.is_active = True
        return request

    def Recv(self, buf, status=None):
        """Receive the message into a buffer."""
        check_status(status)
        self.start("Recv", buf, False).conclude("Recv", status, False)

    def Irecv(self, buf):
        """Start to receive the message into a buffer."""
        return self.start("Irecv", buf, False)

    def recv(self, status=None):
        """Receive the message as an object."""
        check_status(status)
        return self.start("recv", None, True).conclude("recv", status, True)

    def irecv(self):
        """Start to receive the message as an object."""
        return self.start("irecv", None, True)

    def free(self):
        """Do nothing, as in mpi4py: a message ends by being received."""


cdef enum:
    WAITS = 1
    TAKES = 2


cdef search(Communicator comm, str call, int form, int source, int tag, status):
    cdef Transfer wanted
    cdef ProbeResult result
    cdef Status pml_status
    cdef Caller caller = python_caller()
    if source == constants.PROC_NULL:  # That involves no message, and MESSAGE_NO_PROC has to be mpi4py's own.
        return NotImplemented
    cdef Message message = Message.__new__(Message) if form & TAKES else None
    check_status(status)
    address_receive(comm, call, source, tag, &wanted)
    cdef Outcome outcome = pml_probe(comm.engine, &caller, &wanted, form & WAITS, form & TAKES, &result)
    retake_gil(&caller)
    if outcome != OK:
        comm.raise_outcome(call, outcome, None)
    if not result.is_found:
        if is_look_due():
            look_for_native(comm, call, [envelope_of(&wanted.key)])
        settle_orphans()
        return None if form & TAKES else False
    pml_status = Status(result.key, result.length, result.length, NULL, False, 0)
    fill_status(status, &pml_status)
    if message is not None:
        message.comm = comm
        message.taken, message.key = result.message, result.key
    settle_orphans()
    return True if message is None else message


def Probe(Communicator comm, int source=MPI.ANY_SOURCE, int tag=MPI.ANY_TAG, status=None):
    return search(comm, "Probe", WAITS, source, tag, status)


def probe(Communicator comm, int source=MPI.ANY_SOURCE, int tag=MPI.ANY_TAG, status=None):
    return search(comm, "probe", WAITS, source, tag, status)


def Iprobe(Communicator comm, int source=MPI.ANY_SOURCE, int tag=MPI.ANY_TAG, status=None):
    return search(comm, "Iprobe", 0, source, tag, status)


def iprobe(Communicator comm, int source=MPI.ANY_SOURCE, int tag=MPI.ANY_TAG, status=None):
    return search(comm, "iprobe", 0, source, tag, status)


def Mprobe(Communicator comm, int source=MPI.ANY_SOURCE, int tag=MPI.ANY_TAG, status=None):
    return search(comm, "Mprobe", WAITS | TAKES, source, tag, status)


def mprobe(Communicator comm, int source=MPI.ANY_SOURCE, int tag=MPI.ANY_TAG, status=None):
    return search(comm, "mprobe", WAITS | TAKES, source, tag, status)


def Improbe(Communicator comm, int source=MPI.ANY_SOURCE, int tag=MPI.ANY_TAG, status=None):
    return search(comm, "Improbe", TAKES, source, tag, status)


def improbe(Communicator comm, int source=MPI.ANY_SOURCE, int tag=MPI.ANY_TAG, status=None):
    return search(comm, "improbe", TAKES, source, tag, status)


cdef on_message_class(str call, int form):
    def around(native, cls, comm, int source=MPI.ANY_SOURCE, int tag=MPI.ANY_TAG, status=None):
        cdef Communicator accelerated = ours(comm)
        if accelerated is None or source == constants.PROC_NULL:
            return native(cls, comm, source, tag, status)
        if is_recording:
            note_server(OURS)
        return search(accelerated, call, form, source, tag, status)

    return around


ON_MESSAGE_CLASS = {
    **{name: on_message_class(name, WAITS | TAKES) for name in ("Probe", "probe")},
    **{name: on_message_class(name, TAKES) for name in ("Iprobe", "iprobe")},
}
