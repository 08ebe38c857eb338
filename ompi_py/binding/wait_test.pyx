"""The Wait, Test and Get_status calls on lists that mix our requests with native ones.

Each takes ours itself, and hands the native ones to the same call of mpi4py. A list with none of ours goes
there whole.
"""

from libc.stdint cimport int64_t
from libc.stdlib cimport free, malloc
cimport cython
cimport numpy as cnp

from ompi_py.binding.communicator cimport Communicator, error_class_of
from ompi_py.binding.pt2pt_args cimport Pickled
from ompi_py.binding.request cimport Request, awaited_part, claim, poll_once_for, recycle_spent
from ompi_py.binding.request cimport awaits_message, check_native_receives, retire_if_plain, unwrapped
from ompi_py.binding.status cimport check_status, clear_status, copy_status, fill_status, set_error
from ompi_py.binding.status cimport statuses_for
from ompi_py.binding.vain_polls cimport envelope_of, is_look_due, look_for_native
from ompi_py.channel.vc cimport VC
from ompi_py.compat.free_threading cimport IS_FREE_THREADED, apply_unlocked, call_unlocked
from ompi_py.instrument.meter cimport note_data_moved_since, note_server
from ompi_py.instrument.record cimport OURS, is_recording
from ompi_py.pml cimport engine
from ompi_py.pml.ob1 cimport is_done, moving_since
from ompi_py.pml.progress cimport ANY_PEER, check_poll, wait_until
from ompi_py.pml.wait_reasons cimport A_NATIVE_REQUEST, WaitReasons, add_peer, add_request
from ompi_py.runtime.orphans cimport settle_orphans
from ompi_py.system.atomics cimport load_pointer, load_relaxed
from ompi_py.system.caller cimport OK, Caller, Outcome, drop_gil, python_caller, retake_gil
from ompi_py.system.linux cimport MICROSECOND, now_ns

from bisect import bisect_left

from mpi4py import MPI

from ompi_py.binding.constructors import DuplicateRequest
from ompi_py.binding.errors import CallError
from ompi_py.compat.mpi4py_types import original

cnp.import_array()

cdef object NativeRequest = MPI.Request
cdef object UNDEFINED = MPI.UNDEFINED


cdef enum:
    # The form of a call. With neither of the last two it tests.
    LOADS = 1
    WAITS = 2
    PEEKS = 4


cdef enum:
    DRIVE_INTERVAL = 30 * MICROSECOND  # A shorter wait for ours pays nothing for the native ones.


cdef enum Amount:
    ANY
    SOME
    ALL


cdef type Duplicating = DuplicateRequest
cdef dict AMOUNTS = {ANY: "any", SOME: "some", ALL: "all"}


cdef struct AnyWait:
    Caller* caller
    engine.Request** parts
    Py_ssize_t part_count
    void* call  # Set if it has native requests.


cdef bint has_news(void* subject) noexcept nogil:
    cdef AnyWait* any_wait = <AnyWait*>subject
    cdef Py_ssize_t index
    for index in range(any_wait.part_count):
        if is_done(any_wait.parts[index]):
            return True
    if any_wait.call == NULL:
        return False
    # A real test, since MPI_Request_get_status loses the completion of a persistent request in MPICH.
    drop_gil(any_wait.caller)
    with gil:
        return (<RequestList>any_wait.call).test_natives()


cdef void explain_any_wait(void* subject, WaitReasons* reasons) noexcept nogil:
    cdef AnyWait* any_wait = <AnyWait*>subject
    cdef Py_ssize_t index
    for index in range(any_wait.part_count):
        add_request(reasons, any_wait.parts[index])
    if any_wait.call != NULL:
        add_peer(reasons, A_NATIVE_REQUEST, -1)


cdef struct MixedWait:
    # A wait for one part of ours, with native requests in the list.
    Caller* caller
    engine.Request* part
    void* call
    int64_t next_turn


cdef bint is_done_after_driving(void* subject) noexcept nogil:
    cdef MixedWait* mixed_wait = <MixedWait*>subject
    if not is_done(mixed_wait.part) and now_ns() >= mixed_wait.next_turn:
        drop_gil(mixed_wait.caller)
        with gil:
            (<RequestList>mixed_wait.call).drive_natives()
        mixed_wait.next_turn = now_ns() + DRIVE_INTERVAL
    return is_done(mixed_wait.part)


cdef void explain_mixed_wait(void* subject, WaitReasons* reasons) noexcept nogil:
    add_request(reasons, (<MixedWait*>subject).part)


cdef void note_moving_parts(engine.Request** parts, Py_ssize_t count) noexcept:
    cdef Py_ssize_t index
    cdef int64_t since, earliest = 0
    for index in range(count):
        since = moving_since(parts[index])
        earliest = min(since or earliest, earliest or since)
    note_data_moved_since(earliest)


cdef inline bint is_active(item) noexcept:
    return type(item) is Request and (<Request>item).is_active


cdef inline bint is_ready(item) noexcept:
    return is_active(item) and awaited_part(<Request>item) == NULL


@cython.final
@cython.internal
@cython.no_gc
@cython.freelist(4)
cdef class RequestList:
    """One call's view of its list."""

    cdef str name
    cdef int form
    cdef tuple items
    cdef tuple given  # The items before those that were made native were unwrapped. None if none was.
    cdef Communicator comm  # That of an active request of ours, or None.
    cdef list natives  # Those that are not null. None if there are none.
    cdef list native_places
    cdef Amount amount
    # What the latest call on them has completed, or why it failed.
    cdef list native_indices, native_objects, native_statuses
    cdef bint has_active_natives
    cdef object native_error
    cdef list pickles  # Pairs of a result's index and its Pickled.
    cdef Communicator failed
    cdef str failure

    cdef int add_native(self, item, Py_ssize_t place) except -1:
        if not isinstance(item, NativeRequest):
            raise TypeError(f"{self.name}(): item {place} is a {type(item).__name__}, not an MPI.Request")
        if item:
            if self.natives is None:
                self.natives, self.native_places = [], []
            self.natives.append(item)
            self.native_places.append(place)
        return 0

    cdef int ask_native(self, bint waits) except -1:
        """Make mpi4py's call of this form on the native ones, and record its answer."""
        cdef bint loads = self.form & LOADS
        if self.given is not None and self.form & WAITS:
            check_native_receives(self.given, self.name)
        verb = "get_status_" if self.form & PEEKS else "wait" if waits else "test"
        name = (verb if loads else verb.capitalize()) + AMOUNTS[<int>self.amount]
        self.native_statuses = [MPI.Status()] if self.amount == ANY else []
        statuses = self.native_statuses[0] if self.amount == ANY else self.native_statuses
        answer = apply_unlocked(original(NativeRequest, name), (NativeRequest, self.natives, statuses), None)
        if self.amount == ANY:
            index, flag = answer[:2]
            self.has_active_natives = not flag
            if index != UNDEFINED:
                self.native_indices, self.native_objects = [index], list(answer[2:])
        elif self.amount == SOME:
            self.native_indices, self.native_objects = answer if loads else (answer, None)
            self.has_active_natives = self.native_indices is not None
        elif waits or (answer[0] if loads else answer):
            self.native_indices = list(range(len(self.natives)))
            self.native_objects = None if not loads else answer if waits else answer[1]
        return 0

    cdef bint test_natives(self, bint waits=False) noexcept:
        """Whether they have news. What has completed is kept until it is reported."""
        if self.natives is not None and not self.native_indices and self.native_error is None:
            try:
                self.ask_native(waits)
            except BaseException as error:
                self.native_error = error
        return bool(self.native_indices) or self.native_error is not None

    cdef void drive_natives(self) noexcept:
        """Some move only when tested, as MPICH's file requests do. None may complete before ours have.

        So they are tested together with a request that is not done. Only a failure ends that test early.
        """
        if self.native_error is not None:
            return
        name = "Get_status_all" if self.form & PEEKS else "Testall"
        statuses = []
        try:
            unfinished = MPI.Grequest.Start()
            try:
                arguments = NativeRequest, [*self.natives, unfinished], statuses
                apply_unlocked(original(NativeRequest, name), arguments, None)
            finally:
                unfinished.Complete()
                unfinished.Free()
        except BaseException as error:
            self.native_error, self.native_statuses = error, statuses

    cdef int poll_once(self) except -1:
        try:
            poll_once_for(self.comm, self.name)
        except CallError:  # A full pool is no matter if a request can be completed, which is what mends it.
            if not any([is_ready(item) for item in self.items]):
                raise
        return 0

    cdef int claim_all(self) except -1:
        cdef Py_ssize_t place
        for place in range(len(self.items)):
            if is_active(self.items[place]):
                if (<Request>self.items[place]).is_claimed:
                    self.release(place)
                    (<Request>self.items[place]).refuse_claim(self.name)
                (<Request>self.items[place]).is_claimed = True
        return 0

    cdef void release(self, Py_ssize_t end) noexcept:
        cdef Py_ssize_t place
        for place in range(end):
            if is_active(self.items[place]):
                (<Request>self.items[place]).is_claimed = False

    cdef int wait_for_all_ours(self) except -1:
        if self.comm is not None:
            self.check_peers()
        self.claim_all()
        try:
            for item in self.items:
                if is_active(item) and awaited_part(<Request>item) != NULL:
                    if self.natives is None:
                        (<Request>item).wait_until_ready(self.name)
                    else:
                        self.wait_driving_natives(<Request>item)
        finally:
            self.release(len(self.items))
        return 0

    cdef int wait_driving_natives(self, Request request) except -1:
        cdef Caller caller = python_caller()
        cdef MixedWait mixed_wait = MixedWait(
            &caller, awaited_part(request), <void*>self, now_ns() + DRIVE_INTERVAL
        )
        cdef Outcome outcome
        while mixed_wait.part != NULL:
            outcome = wait_until(
                request.comm.engine, &caller, is_done_after_driving, explain_mixed_wait, &mixed_wait,
                ANY_PEER, <VC*>load_pointer(<void**>&mixed_wait.part.vc)
            )
            retake_gil(&caller)
            if is_recording:
                note_moving_parts(&mixed_wait.part, 1)
            if outcome != OK:
                request.comm.raise_outcome(self.name, outcome, None)
            mixed_wait.part = awaited_part(request)
        return 0

    cdef int refuse_early(self, list reports) except -1:
        """A native one has failed while some of ours are not ready. All of ours stay as they are."""
        for item, status in zip(self.items, reports or ()):
            clear_status(status)
            set_error(status, MPI.ERR_PENDING if is_active(item) else MPI.SUCCESS)
        self.finish(len(self.items), reports, self.native_places)
        return 0

    cdef int check_peers(self) except -1:
        """For a call that has not got what it wants, and does not wait for all of it at once."""
        if not self.form & WAITS and is_look_due():
            look_for_native(self.comm, self.name, [
                envelope_of(&(<Request>item).operation.transfer.key)
                for item in self.items if is_active(item) and awaits_message(<Request>item)
            ])
        return self.wait_for_news(False) if load_relaxed(&self.comm.engine.is_alert) else 0

    cdef int wait_for_news(self, bint waits=True) except -1:
        """Wait until some request may have become ready; or only raise if one needs a failed rank."""
        cdef Caller caller = python_caller()
        cdef Communicator comm = self.comm
        cdef AnyWait any_wait = AnyWait(&caller, NULL, 0, NULL)
        cdef Outcome outcome
        if self.has_active_natives and waits:
            any_wait.call = <void*>self
        self.claim_all()
        try:
            any_wait.parts = <engine.Request**>malloc(len(self.items) * sizeof(engine.Request*))
            if any_wait.parts == NULL:
                raise MemoryError
            for item in self.items:
                if is_active(item):
                    any_wait.parts[any_wait.part_count] = awaited_part(<Request>item)
                    if any_wait.parts[any_wait.part_count] != NULL:
                        any_wait.part_count += 1
                    elif self.amount != ALL:
                        return 0
            if waits:
                outcome = wait_until(
                    comm.engine, &caller, has_news, explain_any_wait, &any_wait, ANY_PEER, NULL
                )
            else:
                outcome = check_poll(comm.engine, &caller, has_news, explain_any_wait, &any_wait)
            retake_gil(&caller)
            if is_recording:
                note_moving_parts(any_wait.parts, any_wait.part_count)
            if outcome != OK:
                comm.raise_outcome(self.name, outcome, None)
        finally:
            free(any_wait.parts)
            self.release(len(self.items))
        return 0

    cdef int take_ours(self, places, list statuses) except -1:
        """Report on ours at `places`, or at all. Complete those that are ready, unless peeking."""
        cdef engine.Request* spent = NULL
        cdef engine.Engine* its_engine = NULL
        cdef Py_ssize_t index, place
        cdef Request request
        cdef Pickled pickled
        try:
            for index in range(len(self.items if places is None else places)):
                place = index if places is None else places[index]
                status = None if statuses is None else statuses[index]
                if not is_ready(self.items[place]):
                    if status is not None:
                        clear_status(status)
                    continue
                request = <Request>self.items[place]
                its_engine = request.comm.engine
                if not self.form & PEEKS:
                    claim(request, self.name)
                try:
                    request.inspect()
                finally:
                    request.is_claimed &= self.form & PEEKS != 0
                if request.outcome != OK and self.failed is None:
                    self.failed = request.comm
                    self.failure = f"request {place}: {request.describe_failure(request.comm)}"
                if status is not None:
                    fill_status(status, &request.pml_status)
                    set_error(status, error_class_of(request.outcome))
                pickled = None if self.form & PEEKS else request.retire(&spent)
                if pickled is not None and self.form & LOADS:
                    self.pickles.append((index, pickled))
        finally:
            recycle_spent(its_engine, spent)
        return settle_orphans()

    cdef bint retire_plain_ones(self) except -1:
        """Complete those of ours that have nothing to report, and tell whether that was all of them."""
        cdef engine.Request* spent = NULL
        cdef Communicator comm = self.comm
        cdef bint is_all = True
        if comm is None:
            return True
        for item in self.items:
            if is_active(item) and not retire_if_plain(<Request>item, &spent):
                is_all = False
        recycle_spent(comm.engine, spent)
        settle_orphans()
        return is_all

    cdef list finish(self, Py_ssize_t count, list reports, list slots):
        """Raise if a request failed. Else give the objects, if the call loads them.

        `slots` are where the results of the native ones go among the `count`.
        """
        for slot, status in zip(slots if reports is not None else (), self.native_statuses or ()):
            copy_status(reports[slot], status)
        if self.native_error is not None:
            raise self.native_error
        if self.failed is not None:
            self.failed.fail(self.name, MPI.ERR_IN_STATUS, self.failure)
        if not self.form & LOADS:
            return None
        objects = [None] * count
        for slot, obj in zip(slots, self.native_objects or ()):
            objects[slot] = obj
        for slot, pickled in self.pickles:
            objects[slot] = (<Pickled>pickled).load()
        return objects

    cdef bint all_ours_are_ready(self) noexcept:
        for item in self.items:
            if is_active(item) and awaited_part(<Request>item) != NULL:
                return False
        return True

    cdef on_all(self, statuses):
        cdef bint waits = self.form & WAITS, loads = self.form & LOADS
        cdef list reports = None if statuses is None else statuses_for(statuses, len(self.items))
        if waits:
            # Ours first: our wait keeps native ones moving, while a native wait leaves ours to the helper.
            self.wait_for_all_ours()
        elif not self.all_ours_are_ready():
            self.poll_once()
            self.check_peers()
        cdef bint ours_are_ready = waits or self.all_ours_are_ready()
        if not ours_are_ready and self.natives is not None:
            self.drive_natives()
            if self.native_error is not None:
                self.refuse_early(reports)
        if not ours_are_ready or not (self.natives is None or self.test_natives(waits)):
            return (False, None) if loads else False
        if reports is not None or self.form & PEEKS or not self.retire_plain_ones():
            self.take_ours(None, reports)
        if self.natives is None and self.failed is None and not loads:
            return True
        objects = self.finish(len(self.items), reports, self.native_places or [])
        return True if not loads else objects if waits else (True, objects)

    cdef tuple first_ready(self, status):
        """The index, flag and object that `testany` would give just now."""
        cdef Py_ssize_t place
        for place in range(0 if self.native_indices or self.native_error is not None else len(self.items)):
            item = self.items[place]
            if is_ready(item):
                if self.form & PEEKS:
                    return place, item.Get_status(status), None
                return place, True, (<Request>item).conclude(self.name, status, self.form & LOADS)
        if self.test_natives():
            objects = self.finish(1, None if status is None else [status], [0])
            return self.native_places[self.native_indices[0]], True, objects and objects[0]
        if self.comm is None:
            clear_status(status)
        return UNDEFINED, self.comm is None, None

    cdef on_any(self, status):
        check_status(status)
        index, flag, obj = self.first_ready(status)
        if not flag and not self.form & WAITS:
            self.poll_once()
            index, flag, obj = self.first_ready(status)
            if not flag:
                self.check_peers()
        while not flag and self.form & WAITS:
            self.wait_for_news()
            index, flag, obj = self.first_ready(status)
        if self.form & WAITS:
            return (index, obj) if self.form & LOADS else index
        return (index, flag, obj) if self.form & LOADS else (index, flag)

    cdef tuple those_ready(self, statuses):
        """The indices and objects that `testsome` would give just now."""
        cdef list reports = None
        self.test_natives()
        if self.native_error is not None:  # No indices come with it, so ours stay for the next call.
            count = len(self.native_statuses)
            self.finish(0, None if statuses is None else statuses_for(statuses, count), list(range(count)))
        from_native = [self.native_places[index] for index in self.native_indices or ()]
        places = [place for place in range(len(self.items)) if is_ready(self.items[place])]
        places = sorted(places + from_native)
        if statuses is not None:
            reports = statuses_for(statuses, len(places))
        self.take_ours(places, reports)
        slots = [bisect_left(places, place) for place in from_native]
        return places, self.finish(len(places), reports, slots)

    cdef on_some(self, statuses):
        if statuses is not None:
            statuses_for(statuses, min(len(statuses), len(self.items)))  # Refuses a bad one in time.
        if self.comm is None:
            return (None, None) if self.form & LOADS else None
        self.poll_once()
        places, objects = self.those_ready(statuses)
        if places == []:
            self.check_peers()
        while places == [] and self.form & WAITS:
            self.wait_for_news()
            places, objects = self.those_ready(statuses)
        return (places, objects) if self.form & LOADS else places


cdef dispatch(native, cls, str name, int form, Amount amount, requests, statuses, tuple given=None):
    if IS_FREE_THREADED and type(requests) is not list and type(requests) is not tuple:
        requests = call_unlocked(tuple, requests)  # It may be a generator.
    cdef tuple items = tuple(requests)  # A copy, since the GIL may be dropped.
    cdef Py_ssize_t place, our_count = 0
    cdef Communicator comm = None
    for item in items:
        if type(item) is Request:
            if (<Request>item).is_native:
                if not form & WAITS:
                    check_native_receives(items, name)
                requests = [unwrapped(each) for each in items]
                return dispatch(native, cls, name, form, amount, requests, statuses, items)
            our_count += 1
            if comm is None and (<Request>item).is_active:
                comm = (<Request>item).comm
        elif type(item) is Duplicating and amount == ALL and form & WAITS:
            item.meeting.Wait()
    if our_count == 0:
        return apply_unlocked(native, (cls, items, statuses), None)

    cdef RequestList call = RequestList.__new__(RequestList)
    call.name, call.form, call.amount, call.items, call.comm = name, form, amount, items, comm
    call.given = given
    call.pickles = [] if form & LOADS else None
    for place in range(len(items) if our_count < len(items) else 0):
        if type(items[place]) is not Request:
            call.add_native(items[place], place)
    if comm is None and call.natives is not None:  # None of ours is active.
        natives = [MPI.REQUEST_NULL if type(item) is Request else item for item in items]
        return apply_unlocked(native, (cls, natives, statuses), None)
    if is_recording:
        note_server(OURS)
    if amount == ALL:
        return call.on_all(statuses)
    return call.on_any(statuses) if amount == ANY else call.on_some(statuses)


cdef on_list(str name, int form, Amount amount):
    def with_status(native, cls, requests, status=None):
        return dispatch(native, cls, name, form, amount, requests, status)

    def with_statuses(native, cls, requests, statuses=None):
        return dispatch(native, cls, name, form, amount, requests, statuses)

    return with_status if amount == ANY else with_statuses


cdef dict FORMS = {
    "Wait": WAITS, "wait": WAITS | LOADS, "Test": 0, "test": LOADS, "Get_status_": PEEKS, "get_status_": PEEKS
}
ON_LISTS = {
    verb + ending: on_list(verb + ending, form, amount)
    for verb, form in FORMS.items()
    for amount, ending in AMOUNTS.items()
}
