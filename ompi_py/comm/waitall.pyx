"""Request.Waitall, over any mix of our requests and native ones."""

from ompi_py.comm.communicator cimport Communicator, error_class_of
from ompi_py.comm.request cimport Request
from ompi_py.comm.status cimport check_status, describe_truncation, empty_receipt, fill_status
from ompi_py.pml.ob1 cimport wait_for
from ompi_py.system.caller cimport OK, Caller, Outcome, python_caller, retake_gil

from mpi4py import MPI

from ompi_py.comm.patching import original

cdef object NativeRequest = MPI.Request
cdef object native_waitall = original(MPI.Request, "Waitall")


cdef int wait_for_ours(tuple requests) except -1:
    """Wait until all of ours are done, and leave them claimed. After an exception all are as they were."""
    cdef Caller caller = python_caller()
    cdef Outcome outcome
    cdef Request request
    cdef Py_ssize_t claimed = 0
    try:
        for item in requests:
            if type(item) is Request and (<Request>item).comm is not None:
                (<Request>item).claim("Waitall")
            claimed += 1
        for item in requests:
            if type(item) is Request and (<Request>item).pending != NULL:
                request = <Request>item
                outcome = wait_for(request.comm.engine, &caller, request.pending)
                retake_gil(&caller)
                if outcome != OK:
                    request.comm.raise_outcome("Waitall", outcome, None)
    except BaseException:
        for item in requests[:claimed]:
            if type(item) is Request:
                (<Request>item).is_claimed = False
        raise
    return 0


cdef list statuses_for(statuses, Py_ssize_t count):
    """A Status for each request. As in mpi4py, a short list is extended and another short sequence is not."""
    if isinstance(statuses, list):
        statuses += [MPI.Status() for _ in range(len(statuses), count)]
    given = list(statuses)[:count]
    for status in given:
        check_status(status)
    return given + [MPI.Status() for _ in range(len(given), count)]


def Waitall(cls, requests, statuses=None):
    cdef tuple items = tuple(requests)  # A copy, since the GIL may be dropped.
    cdef list native_places = []
    cdef Py_ssize_t place
    for place in range(len(items)):
        if type(items[place]) is not Request:
            native_places.append(place)
    if len(native_places) == len(items):
        return native_waitall(cls, requests, statuses)
    for place in native_places:
        if not isinstance(items[place], NativeRequest):
            raise TypeError(f"Waitall(): item {place} is a {type(items[place]).__name__}, not an MPI.Request")
    cdef list reports = None if statuses is None else statuses_for(statuses, len(items))

    # Ours first: our wait keeps the native ones moving, while a native wait leaves ours to the helper.
    wait_for_ours(items)
    cdef Caller caller = python_caller()
    cdef Communicator failed = None
    cdef Request request
    cdef Outcome outcome
    problem = None
    for place in range(len(items)):
        if type(items[place]) is not Request:
            continue
        request = <Request>items[place]
        outcome = request.collect(&caller)
        retake_gil(&caller)
        if outcome != OK and failed is None:
            failed = request.comm
            problem = f"request {place}: {describe_truncation(&request.receipt)}"
        if reports is not None:
            if request.comm is None or request.is_send:
                request.receipt = empty_receipt()
            fill_status(reports[place], &request.receipt)
            reports[place].error = error_class_of(outcome)
        request.make_null()
    if native_places:
        native_waitall(
            cls,
            [items[place] for place in native_places],
            None if reports is None else [reports[place] for place in native_places],
        )
    if failed is not None:
        failed.fail("Waitall", MPI.ERR_IN_STATUS, problem)
    return True
