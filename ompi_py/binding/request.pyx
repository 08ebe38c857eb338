"""Requests of our engine, which pass for mpi4py's in Python and are refused by compiled code.

A subclass of mpi4py's would carry a null handle, which native calls take for a finished request.

Completing one takes three steps: wait until it is ready, inspect it, and retire it. Whoever uses the engine's
part without the GIL claims the request first, and that part is let go only with the GIL held.

A persistent send or receive whose handle is asked for is made again by mpi4py, and passes every call on.
"""

from libc.stdint cimport uint64_t
cimport cython
cimport numpy as cnp

from ompi_py.binding.communicator cimport error_class_of
from ompi_py.binding.pt2pt_args cimport describe_mismatch, let_go, pickled_in
from ompi_py.binding.status cimport check_status, clear_status, describe_truncation, empty_status, fill_status
from ompi_py.binding.status cimport proc_null_status
from ompi_py.binding.vain_polls cimport envelope_of, is_look_due, look_for_native, look_for_ours
from ompi_py.datatype.spec cimport pack_staged, unpack_staged
from ompi_py.datatype.staging cimport HeldType, hold
from ompi_py.pml.notifying cimport post_again
from ompi_py.pml.ob1 cimport cancel, explain_request, recycle, request_is_done, status_of, wait_for
from ompi_py.pml.progress cimport check_poll, poll_once
from ompi_py.runtime.error_text cimport describe
from ompi_py.runtime.orphans cimport adopt, settle_orphans
from ompi_py.system.atomics cimport load_relaxed
from ompi_py.system.caller cimport MISMATCHED, TRUNCATED

from mpi4py import MPI

from ompi_py.binding.errors import CallError, describe_missing_handle, inherited_attribute
from ompi_py.compat.mpi4py_types import original

cnp.import_array()

cdef object NativeRequest = MPI.Request
cdef object NativePrequest = MPI.Prequest
cdef object await_request = None


cdef int poll_once_for(Communicator comm, str call) except -1:
    cdef Caller caller = python_caller()
    cdef Outcome outcome = poll_once(comm.engine, &caller)
    retake_gil(&caller)
    return settle_orphans() if outcome == OK else comm.raise_outcome(call, outcome, None)


cdef void recycle_spent(engine.Engine* its_engine, engine.Request* spent) noexcept:
    cdef Caller caller = python_caller()
    recycle(its_engine, &caller, spent)
    retake_gil(&caller)


cdef void resume_receive(Request request) noexcept:
    """Another thread may look at it while we wait for the lock, and must not take it for done."""
    cdef Caller caller = python_caller()
    cdef Operation* operation = &request.operation
    operation.request.is_done = request.is_taken_back = False
    post_again(request.comm.engine, &caller, operation.request, &operation.transfer, operation.mode)
    retake_gil(&caller)


cdef int unpack_collective(object owner, uint64_t _size) except -1:
    return (<Collective>owner).unpack()


cdef int give_up(Request request) except -1:
    """The transfer goes on without the request."""
    cdef engine.Request* part = take_part(request)
    if request.operation.mode & COLLECTIVE and not request.is_inspected:
        adopt(request.comm.pml, part, request.owner, True, False, unpack_collective)
    else:
        let_go(request.comm, part, b"" if request.is_inspected else request.owner, request.operation.mode)
    return release_orphans()


cdef int check_peer(Request request, str call) except -1:
    """Raise if it needs a rank that has failed."""
    cdef Communicator comm = request.comm
    cdef Caller caller = python_caller()
    cdef engine.Request* part = awaited_part(request)
    if part == NULL or request.is_claimed:
        return 0
    request.is_claimed = True
    cdef Outcome outcome = check_poll(comm.engine, &caller, request_is_done, explain_request, part)
    retake_gil(&caller)
    request.is_claimed = False
    return 0 if outcome == OK else comm.raise_outcome(call, outcome, None)


cdef bint test(Request request, str call) except -1:
    """Whether it is ready, or has nothing to wait for."""
    if request.is_active and awaited_part(request) != NULL:
        try:
            poll_once_for(request.comm, call)
        except CallError:
            if awaited_part(request) != NULL:
                raise
        if request.is_active and load_relaxed(&request.comm.engine.is_alert):
            check_peer(request, call)
        if is_look_due() and awaits_message(request):
            look_for_native(request.comm, call, [envelope_of(&request.operation.transfer.key)])
    return awaited_part(request) == NULL


cdef bint peek(Request request, str call, status) except -1:
    if request.is_native:
        return poll_native(request, call, status)
    check_status(status)
    if not test(request, call):
        return False
    comm = request.comm
    if not request.is_active:
        clear_status(status)
        return True
    request.inspect()
    fill_status(status, &request.pml_status)
    settle_orphans()
    if request.outcome != OK:
        comm.fail(call, error_class_of(request.outcome), request.describe_failure(comm))
    return True


cdef int refuse_null(str call) except -1:
    raise CallError(MPI.ERR_REQUEST, f"{call}(): the request is null; it has been completed or freed")


cdef object lasting_spec(Communicator comm, buf):
    """The program may change its list, and free its datatype, once it has made a persistent request."""
    if not isinstance(buf, (list, tuple)):
        return buf
    return [
        hold(comm, part) if isinstance(part, MPI.Datatype) and not part.is_predefined else part
        for part in buf
    ]


@cython.final
cdef class NativeForm:
    pass


cdef str objection_to_native_form(Request request):
    if request.is_active or request.is_claimed:
        return "it is active; ask before starting it, or once it has completed"
    return "its communicator has been freed or shared; ask before that" if request.comm.is_freed else None


cdef object make_native(Request request):
    """It has an origin. Returns mpi4py's request."""
    from ompi_py.binding.native_views import call_with_views

    if request.is_native:
        return unwrapped(request)
    call, buf, peer, tag = request.origin
    objection = objection_to_native_form(request)
    if objection is not None:
        raise CallError(MPI.ERR_REQUEST, f"the request from {call}() cannot get an MPI handle: {objection}")
    cdef NativeForm form = NativeForm()
    form.comm = request.comm
    if request.owner is not None and not request.operation.mode & SENDS:
        form.envelope = envelope_of(&request.operation.transfer.key)
    if type(buf) is list:
        buf = [(<HeldType>part).datatype if type(part) is HeldType else part for part in buf]
    request.is_claimed = True
    try:
        if form.comm.engine.checker != NULL:
            from ompi_py.binding.csum_coverage import note_unchecked

            note_unchecked("requests with an MPI handle", call, f"the request from {call}()")
        arguments = form.comm.native(), buf, peer, tag
        form.request = call_with_views(call, original(MPI.Comm, call), None, arguments, {})
    finally:
        request.is_claimed = False
    request.comm = request.owner = None
    request.origin, request.is_native = form, True
    return form.request


def with_handle(item):
    """For mpi4py's functions that read a handle: the object to give them in place of `item`."""
    if type(item) is not Request:
        return item
    if (<Request>item).origin is not None:
        return make_native(item)
    if item:
        raise TypeError(describe_missing_handle("request", "handle"))
    return MPI.REQUEST_NULL


cdef int check_native_receives(tuple items, str call) except -1:
    """Before a poll of these: raise if one that was made native keeps missing a message from Python."""
    cdef NativeForm form
    for item in items if is_look_due() else ():
        form = (<Request>item).origin if type(item) is Request and (<Request>item).is_native else None
        if form is not None and form.envelope is not None and form.request:
            poll_once_for(form.comm, call)
            look_for_ours(form.comm, call, form.envelope, form.request)
    return 0


cdef object poll_native(Request request, str call, status):
    check_native_receives((request,), call)
    return getattr(unwrapped(request), call)(status)


@cython.final
@cython.no_gc
@cython.freelist(256)
cdef class Request:
    """A nonblocking or persistent operation on an accelerated communicator."""

    def __dealloc__(self):
        if self.operation.request != NULL:
            give_up(self)

    @property
    def __class__(self):
        return NativePrequest if self.is_persistent else NativeRequest

    def __bool__(self):
        return bool(unwrapped(self)) if self.is_native else self.comm is not None

    def __eq__(self, other):
        if not isinstance(other, NativeRequest):
            return NotImplemented
        if self.is_native and type(unwrapped(other)) is not Request:
            return unwrapped(self) == unwrapped(other)
        return self is other or not (self or other)

    def __hash__(self):
        return id(self)  # For `asyncio.gather`.

    def __await__(self):
        global await_request
        if await_request is None:  # Importing asyncio takes as long as our start-up.
            from ompi_py.binding.awaiting import await_request
        return await_request(self)

    def __repr__(self):
        state = "active" if self.is_active else "inactive" if self else "null"
        state = "native" if self.is_native and self else state
        return f"<ompi_py request, {state}, at {id(self):#x}>"

    def __reduce__(self):
        if self:
            raise ValueError("cannot serialize a request that is not null")
        return self.__class__, ()

    def __getattr__(self, name):
        if self.origin is not None and name == "handle":
            return make_native(self).handle
        if self.origin is not None and name in ("py2f", "toint") and hasattr(NativeRequest, name):
            return lambda: getattr(make_native(self), name)()
        return inherited_attribute(self, name)

    cdef int refuse_claim(self, str call) except -1:
        return self.comm.fail(
            call, MPI.ERR_REQUEST, "the request is listed twice, or another thread is completing it"
        )

    cdef int wait_until_ready(self, str call) except -1:
        """It is claimed."""
        cdef Communicator comm = self.comm
        cdef Caller caller = python_caller()
        cdef Outcome outcome
        cdef engine.Request* part = awaited_part(self)
        while part != NULL:
            outcome = wait_for(comm.engine, &caller, part)
            retake_gil(&caller)
            if outcome != OK:
                comm.raise_outcome(call, outcome, None)
            part = awaited_part(self)
        return 0

    cdef int inspect(self) except -1:
        """It is active and ready."""
        cdef engine.Request* part = self.operation.request
        if self.is_inspected:
            return 0
        self.is_inspected = True
        self.outcome = OK
        if self.operation.mode & SENDS:
            self.pml_status = empty_status()
            return 0
        if self.operation.mode & COLLECTIVE:
            self.outcome, self.pml_status = part.outcome, empty_status()
            return (<Collective>self.owner).unpack()
        if part == NULL:
            self.pml_status = proc_null_status()
            return 0
        self.outcome = part.outcome
        self.pml_status = status_of(part)
        if part.is_cancelled:
            self.pml_status.key = empty_status().key
        if self.outcome == OK and contents_differ(part.contents, self.operation.transfer.contents):
            if describe_mismatch(self.owner, &self.operation.transfer, &self.pml_status) is not None:
                self.outcome = MISMATCHED
        return unpack_staged(self.owner, min(self.pml_status.length, self.pml_status.capacity))

    cdef Pickled retire(self, engine.Request** spent):
        """It has been inspected. Make it null or inactive, and give its object if it has one."""
        cdef engine.Request* part = take_part(self)
        cdef Pickled pickled = None
        if part != NULL:
            spent[0] = add_spent(spent[0], part)
            if self.operation.mode & PICKLED and self.outcome == OK:
                pickled = pickled_in(self.owner, &self.operation.transfer, &self.pml_status)
        self.is_active = self.is_claimed = self.is_inspected = False
        if not self.is_persistent:
            self.comm = self.owner = self.paired_send = None
        return pickled

    cdef str describe_failure(self, Communicator comm):
        if self.operation.mode & COLLECTIVE:
            return (<Collective>self.owner).describe_failure(comm)
        if self.outcome == MISMATCHED:
            return describe_mismatch(self.owner, &self.operation.transfer, &self.pml_status)
        if self.outcome == TRUNCATED:
            return describe_truncation(&self.pml_status)
        return describe(self.outcome, comm.pml)

    cdef object conclude(self, str call, status, bint loads):
        """Wait for it and complete it."""
        cdef Communicator comm = self.comm
        cdef engine.Request* spent = NULL
        if not self.is_active:
            clear_status(status)
            return None
        claim(self, call)
        try:
            self.wait_until_ready(call)
            self.inspect()
        finally:
            self.is_claimed = False
        fill_status(status, &self.pml_status)
        cdef Outcome outcome = self.outcome
        failure = None if outcome == OK else self.describe_failure(comm)
        cdef Pickled pickled = self.retire(&spent)
        recycle_spent(comm.engine, spent)
        if outcome != OK:
            comm.fail(call, error_class_of(outcome), failure)
        settle_orphans()
        return pickled.load() if loads and pickled is not None else None

    def Wait(self, status=None):
        """Wait for the operation to complete."""
        if self.is_native:
            return unwrapped(self).Wait(status)
        check_status(status)
        self.conclude("Wait", status, False)
        return True

    def wait(self, status=None):
        """Wait for the operation to complete, and return the object received."""
        if self.is_native:
            return unwrapped(self).wait(status)
        check_status(status)
        return self.conclude("wait", status, True)

    def Test(self, status=None):
        """Complete the operation if it is ready, and tell whether it was."""
        if self.is_native:
            return poll_native(self, "Test", status)
        check_status(status)
        if not test(self, "Test"):
            return False
        self.conclude("Test", status, False)
        return True

    def test(self, status=None):
        """As `Test`, and return the object received too."""
        if self.is_native:
            return poll_native(self, "test", status)
        check_status(status)
        return (True, self.conclude("test", status, True)) if test(self, "test") else (False, None)

    def Get_status(self, status=None):
        """Tell whether the operation is ready, without completing it."""
        return peek(self, "Get_status", status)

    def get_status(self, status=None):
        """As `Get_status`."""
        return peek(self, "get_status", status)

    def Cancel(self):
        """Withdraw a receive that has not matched. The request must still be completed."""
        cdef Communicator comm = self.comm
        cdef Caller caller = python_caller()
        if self.is_native:
            return unwrapped(self).Cancel()
        if comm is None:
            refuse_null("Cancel")
        self.is_taken_back = False
        cancel(comm.engine, &caller, &self.operation.request)
        retake_gil(&caller)

    def cancel(self):
        """As `Cancel`."""
        self.Cancel()

    def Start(self):
        """Start a persistent request."""
        if self.is_native:
            return unwrapped(self).Start()
        if self.comm is None:
            refuse_null("Start")
        objection = objection_to_starting(self)
        if objection is not None:
            self.comm.fail("Start", MPI.ERR_REQUEST, f"the request {objection}")
        self.is_claimed = True
        try:
            if self.operation.mode & SENDS:
                pack_staged(self.owner)
            launch(self, "Start")
        finally:
            self.is_claimed = False

    def Free(self):
        """Give up the request. An operation that is under way still completes."""
        if self.is_native:
            return unwrapped(self).Free()
        if self.comm is None:
            refuse_null("Free")
        claim(self, "Free")
        try:
            if self.operation.request != NULL:
                give_up(self)
        finally:
            self.is_active = self.is_claimed = self.is_taken_back = False
            self.comm = self.owner = self.paired_send = self.origin = None

    def free(self):
        """Call `Free` if not null."""
        if self.is_native:
            unwrapped(self).free()
        elif self.comm is not None:
            self.Free()
