"""mpi4py's probes, and the messages that a matched probe takes out of matching."""

cimport cython
cimport numpy as cnp

from ompi_py.comm.communicator cimport Communicator, constants, ours
from ompi_py.comm.request cimport Request, new_request
from ompi_py.comm.sides cimport RECEIVE, aim_receive, open_buffer, open_landing
from ompi_py.comm.status cimport check_status, fill_status
from ompi_py.pml.engine cimport Unexpected
from ompi_py.pml.ob1 cimport Receipt, Transfer
from ompi_py.pml.probing cimport Sighting, drop_taken, probe as look_for, start_taken
from ompi_py.runtime.orphans cimport settle_orphans
from ompi_py.system.caller cimport OK, Caller, Outcome, python_caller, retake_gil

from mpi4py import MPI

from ompi_py.comm.errors import CallError, inherited_attribute
from ompi_py.comm.patching import originals_of

cnp.import_array()

cdef dict native = originals_of(MPI.Comm)
cdef dict native_on_message = originals_of(MPI.Message)
cdef object NativeMessage = MPI.Message


@cython.final
@cython.no_gc
cdef class Message:
    """A message that a matched probe has taken. Like our requests, it passes for mpi4py's in Python."""

    cdef Communicator comm  # None once it is null.
    cdef Unexpected* taken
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
        cdef int manner = RECEIVE
        cdef Request request = None
        if comm is not None:
            if is_object:
                keeper = open_landing(comm, call, None, &incoming, &manner)
            else:
                keeper = open_buffer(comm, call, buf, True, &incoming)
            request = new_request(comm, keeper, &incoming, manner)
        cdef Unexpected* taken = self.taken  # Only now, since another thread may have run meanwhile.
        if taken == NULL:
            raise CallError(MPI.ERR_REQUEST, f"{call}(): the message is null; it has been received")
        self.taken = NULL
        cdef Outcome outcome = start_taken(
            comm.engine, &caller, taken, &incoming, manner, &request.operation.request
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


cdef inline Communicator probed_by_us(comm_object, int source):
    """mpi4py's answers for PROC_NULL involve no message, and MESSAGE_NO_PROC has to be its own."""
    return None if source == constants.PROC_NULL else ours(comm_object)


cdef search(Communicator comm, str call, int form, int source, int tag, status):
    cdef Transfer wanted
    cdef Sighting sighting
    cdef Receipt receipt
    cdef Caller caller = python_caller()
    cdef Message message = Message.__new__(Message) if form & TAKES else None
    check_status(status)
    aim_receive(comm, call, source, tag, &wanted)
    cdef Outcome outcome = look_for(comm.engine, &caller, &wanted, form & WAITS, form & TAKES, &sighting)
    retake_gil(&caller)
    if outcome != OK:
        comm.raise_outcome(call, outcome, None)
    if not sighting.is_found:
        settle_orphans()
        return None if form & TAKES else False
    receipt = Receipt(sighting.key, sighting.length, sighting.length, NULL, False)
    fill_status(status, &receipt)
    if message is not None:
        message.comm = comm
        message.taken = sighting.message
    settle_orphans()
    return True if message is None else message


cdef on_comm(self, str call, int form, int source, int tag, status):
    cdef Communicator comm = probed_by_us(self, source)
    if comm is None:
        return native[call](self, source, tag, status)
    return search(comm, call, form, source, tag, status)


def Probe(self, int source=MPI.ANY_SOURCE, int tag=MPI.ANY_TAG, status=None):
    return on_comm(self, "Probe", WAITS, source, tag, status)


def probe(self, int source=MPI.ANY_SOURCE, int tag=MPI.ANY_TAG, status=None):
    return on_comm(self, "probe", WAITS, source, tag, status)


def Iprobe(self, int source=MPI.ANY_SOURCE, int tag=MPI.ANY_TAG, status=None):
    return on_comm(self, "Iprobe", 0, source, tag, status)


def iprobe(self, int source=MPI.ANY_SOURCE, int tag=MPI.ANY_TAG, status=None):
    return on_comm(self, "iprobe", 0, source, tag, status)


def Mprobe(self, int source=MPI.ANY_SOURCE, int tag=MPI.ANY_TAG, status=None):
    return on_comm(self, "Mprobe", WAITS | TAKES, source, tag, status)


def mprobe(self, int source=MPI.ANY_SOURCE, int tag=MPI.ANY_TAG, status=None):
    return on_comm(self, "mprobe", WAITS | TAKES, source, tag, status)


def Improbe(self, int source=MPI.ANY_SOURCE, int tag=MPI.ANY_TAG, status=None):
    return on_comm(self, "Improbe", TAKES, source, tag, status)


def improbe(self, int source=MPI.ANY_SOURCE, int tag=MPI.ANY_TAG, status=None):
    return on_comm(self, "improbe", TAKES, source, tag, status)


METHODS = (Probe, probe, Iprobe, iprobe, Mprobe, mprobe, Improbe, improbe)


def probing_class_method(str call):
    """The replacement for `Message.Probe`, or another of its kind."""
    cdef int form = TAKES if call.lower() == "iprobe" else WAITS | TAKES

    def method(cls, comm, int source=MPI.ANY_SOURCE, int tag=MPI.ANY_TAG, status=None):
        cdef Communicator our_side = probed_by_us(comm, source)
        if our_side is None:
            return native_on_message[call](cls, comm, source, tag, status)
        return search(our_side, call, form, source, tag, status)

    return method
