"""The engine's outcomes in words, for both packages."""

from ompi_py.pml.csum.link cimport EVERY_FRAME
from ompi_py.pml.engine cimport IN_ACTIVE_MESSAGE, IN_CONTROL_FRAME, IN_HEADER, IN_MESSAGE, IN_QUEUE
from ompi_py.pml.engine cimport IN_TRANSIT, IN_WAITING_MESSAGE
from ompi_py.pml.ob1 cimport GOES_ON, OBJECT_IS_LOST, WAS_DONE, fate_of_given_up
from ompi_py.system cimport caller
from ompi_py.system.atomics cimport load_relaxed

from ompi_py.runtime.fork import FORKED_CHILD
from ompi_py.runtime.reports import describe_alert


cdef extern from *:
    """
    #define ompi_py_raise_pending() (-1)
    """
    int raise_pending "ompi_py_raise_pending"() except -1


cdef list buffers_of_given_up = []
cdef dict FATES = {
    WAS_DONE: "ompi-py: the call's message had already been transferred, and will not come again.",
    GOES_ON: "ompi-py: a transfer was already under way. It goes on, and keeps its buffer alive and in use.",
    OBJECT_IS_LOST: "ompi-py: the object that this call was receiving had matched already, and is lost.",
}


cdef add_note(error, str note):
    if hasattr(error, "add_note"):
        error.add_note(note)
    else:  # Python 3.10 shows no notes.
        error.args = (*error.args, note)


cdef int end_failed_call(Pml pml, Outcome outcome, object buffers) except -1:
    """The first thing to do after a blocking call has failed.

    Raises the exception that a signal handler left set, which any other use of Python could wipe out. Keeps
    the call's buffers alive if a transfer that it gave up may still be using them.
    """
    cdef int fate = fate_of_given_up()
    try:
        if outcome == caller.PYTHON_RAISED:
            raise_pending()
    except BaseException as error:
        for bit, note in FATES.items():
            if fate & bit:
                add_note(error, note)
        raise
    finally:
        if load_relaxed(&pml.engine.given_up):
            buffers_of_given_up.append(buffers)
        else:
            buffers_of_given_up.clear()
    return 0


cdef str describe_frame(place, tag, offset, sum_sent, sum_found, retries):
    if place == IN_TRANSIT and tag == EVERY_FRAME:
        return "it loses every frame, one way or both, though both ranks are running"
    if place == IN_TRANSIT:
        return f"a frame was still lost after {retries} retries"
    if place == IN_QUEUE:
        return "their queue in shared memory was damaged"
    what = {
        IN_HEADER: "the header of a frame (so its tag and offset are unknown)",
        IN_MESSAGE: f"the message with tag {tag}, in the frame at offset {offset},",
        IN_CONTROL_FRAME: f"a control frame of the message with tag {tag}, at offset 0,",
        IN_ACTIVE_MESSAGE: f"a one-sided operation (which has no tag), in the frame at offset {offset},",
        IN_WAITING_MESSAGE: f"the message with tag {tag}, from offset 0 on,",
    }[place]
    when = f"after {retries} retries" if place != IN_WAITING_MESSAGE else "while it waited for its receive"
    return f"{what} was damaged {when}; it was sent with CRC32C {sum_sent:#010x} and has {sum_found:#010x}"


def describe_damage(hosts, sender, receiver, place, tag, offset, sum_sent, sum_found, retries) -> str:
    return (
        f"the link from rank {sender} on {hosts[sender]} to rank {receiver} on {hosts[receiver]} has failed: "
        f"{describe_frame(place, tag, offset, sum_sent, sum_found, retries)}. "
        "Test the machines with `ompi-py check`"
    )


cpdef str describe(Outcome outcome, Pml pml):
    if outcome == caller.NO_MEMORY:
        return "out of memory for messages, either private or shared"
    if outcome == caller.POOL_EXHAUSTED:
        return (
            f"a pool has reached pml_free_list_max={pml.engine.requests.cap}; complete some requests or "
            "receive some waiting messages, or raise the cap"
        )
    if outcome == caller.TRANSPORT_FAILED and pml.engine.mpi_error:
        from mpi4py import MPI

        return f"the MPI library failed to carry a message: {MPI.Get_error_string(pml.engine.mpi_error)}"
    if outcome == caller.TRANSPORT_FAILED:
        return "a frame arrived damaged or out of order, so communication has been stopped"
    if outcome == caller.CHECKSUM_FAILED:
        pml.engine.has_raised_failure = True
        return describe_damage(pml.hosts, **pml.damage)
    if outcome == caller.REFUSED_BY_TARGET:
        return "the target refused an access that lies outside its symmetric heap"
    if outcome == caller.STOPPED:
        return "MPI has been finalized"
    if outcome == caller.FORKED:
        return FORKED_CHILD
    if outcome == caller.PEER_FAILED:
        return describe_alert()
    if outcome in (caller.OUT_OF_STEP, caller.MEMBER_GAVE_UP, caller.PART_TRUNCATED, caller.PART_MISMATCHED):
        from ompi_py.coll.mismatch import describe_fault

        return describe_fault()
    if outcome == caller.COLLECTIVE_IN_PROGRESS:
        return "another thread is in a collective of the same group; collectives run one at a time"
    if outcome == caller.COLLECTIVE_BROKEN:
        return "an earlier collective of this group failed or was interrupted, so the ranks are out of step"
    return "the message is longer than the buffer"
