"""The Wait, Test and Get_status families, over lists that mix our requests with native ones.

Each takes ours itself, and hands the native ones to the same call of mpi4py. A list with none of ours goes
there whole.
"""

from libc.stdlib cimport free, malloc
cimport cython
cimport numpy as cnp

from ompi_py.comm.communicator cimport Communicator, error_class_of
from ompi_py.comm.request cimport Request, awaited_part, claim, look_around_for, recycle_spent
from ompi_py.comm.sides cimport Pickled
from ompi_py.comm.status cimport check_status, clear_status, copy_status, fill_status, set_error, statuses_for
from ompi_py.pml cimport engine
from ompi_py.pml.ob1 cimport is_done
from ompi_py.pml.progress cimport ANY_PEER, wait_until
from ompi_py.system.caller cimport OK, Caller, Outcome, drop_gil, python_caller, retake_gil
from ompi_py.system.libmpi cimport Handle, handle_of, mpi_is_over

from mpi4py import MPI

from ompi_py.comm.errors import CallError
from ompi_py.comm.patching import originals_of

cnp.import_array()

cdef dict native = originals_of(MPI.Request)
cdef object NativeRequest = MPI.Request
cdef object UNDEFINED = MPI.UNDEFINED


cdef enum:
    # The form of a call. With neither of the last two it tests.
    LOADS = 1
    WAITS = 2
    PEEKS = 4


cdef enum Amount:
    ANY
    SOME
    ALL


cdef struct Watch:
    Caller* caller
    engine.Request** parts
    Py_ssize_t part_count
    Handle* handles
    Py_ssize_t handle_count
    Py_ssize_t over  # The handle that ended the wait, or -1.


cdef bint has_news(void* subject) noexcept nogil:
    cdef Watch* watch = <Watch*>subject
    cdef Py_ssize_t index
    for index in range(watch.part_count):
        if is_done(watch.parts[index]):
            return True
    for index in range(watch.handle_count):
        drop_gil(watch.caller)
        if mpi_is_over(watch.handles[index]):
            watch.over = index
            return True
    return False


cdef inline bint is_active(item) noexcept:
    return type(item) is Request and (<Request>item).is_active


cdef inline bint is_ready(item) noexcept:
    return is_active(item) and awaited_part(<Request>item) == NULL


@cython.final
@cython.internal
@cython.no_gc
@cython.freelist(4)
cdef class Call:
    """One call's view of its list."""

    cdef str name
    cdef int form
    cdef tuple items
    cdef Communicator comm  # That of an active request of ours, or None.
    cdef list natives  # Those that are not null. None if there are none.
    cdef list native_places
    cdef list watched  # The natives that may be active.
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

    cdef ask_native(self, str amount, statuses, bint waits):
        """What mpi4py's call of this form says of the native ones."""
        if self.form & PEEKS:
            return native["Get_status_" + amount](NativeRequest, self.natives, statuses)
        verb = "wait" if waits else "test"
        name = verb + amount if self.form & LOADS else verb.title() + amount
        return native[name](NativeRequest, self.natives, statuses)

    cdef int look_around(self) except -1:
        try:
            look_around_for(self.comm, self.name)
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
        self.claim_all()
        try:
            for item in self.items:
                if is_active(item) and awaited_part(<Request>item) != NULL:
                    (<Request>item).wait_until_ready(self.name)
        finally:
            self.release(len(self.items))
        return 0

    cdef int wait_for_news(self) except -1:
        """Wait until some request may have become ready."""
        cdef Caller caller = python_caller()
        cdef Communicator comm = self.comm
        cdef Watch watch = Watch(&caller, NULL, 0, NULL, 0, -1)
        cdef Outcome outcome
        if self.watched is None:
            self.watched = list(self.natives or ())
        self.claim_all()
        try:
            watch.parts = <engine.Request**>malloc(len(self.items) * sizeof(engine.Request*))
            watch.handles = <Handle*>malloc(len(self.items) * sizeof(Handle))
            if watch.parts == NULL or watch.handles == NULL:
                raise MemoryError
            for item in self.watched:
                watch.handles[watch.handle_count] = handle_of(item)
                watch.handle_count += 1
            for item in self.items:
                if is_active(item):
                    watch.parts[watch.part_count] = awaited_part(<Request>item)
                    if watch.parts[watch.part_count] == NULL:
                        return 0
                    watch.part_count += 1
            outcome = wait_until(comm.engine, &caller, has_news, &watch, ANY_PEER, NULL)
            retake_gil(&caller)
            if outcome != OK:
                comm.raise_outcome(self.name, outcome, None)
        finally:
            free(watch.parts)
            free(watch.handles)
            self.release(len(self.items))
        if watch.over >= 0:
            del self.watched[watch.over]  # The next test completes it, or else it is inactive.
        return 0

    cdef int take_ours(self, places, list statuses) except -1:
        """Report on ours at `places`, or at all, which are ready or inactive. Complete them unless peeking."""
        cdef engine.Request* spent = NULL
        cdef Py_ssize_t index, place
        cdef Request request
        cdef Pickled pickled
        try:
            for index in range(len(self.items if places is None else places)):
                place = index if places is None else places[index]
                status = None if statuses is None else statuses[index]
                if not is_active(self.items[place]):
                    if status is not None:
                        clear_status(status)
                    continue
                request = <Request>self.items[place]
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
                    fill_status(status, &request.receipt)
                    set_error(status, error_class_of(request.outcome))
                pickled = None if self.form & PEEKS else request.retire(&spent)
                if pickled is not None and self.form & LOADS:
                    self.pickles.append((index, pickled))
        finally:
            if spent != NULL:
                recycle_spent(self.comm.engine, spent)
        return 0

    cdef list finish(self, Py_ssize_t count, native_indices, native_objects):
        """Raise if one of ours failed. Else give the objects, if the call loads them."""
        if self.failed is not None:
            self.failed.fail(self.name, MPI.ERR_IN_STATUS, self.failure)
        if not self.form & LOADS:
            return None
        objects = [None] * count
        for index, obj in zip(native_indices or (), native_objects or ()):
            objects[index] = obj
        for index, pickled in self.pickles:
            objects[index] = (<Pickled>pickled).load()
        return objects

    cdef bint all_ours_are_ready(self) noexcept:
        for item in self.items:
            if is_active(item) and awaited_part(<Request>item) != NULL:
                return False
        return True

    cdef on_all(self, statuses):
        cdef Py_ssize_t count = len(self.items)
        cdef list reports = None if statuses is None else statuses_for(statuses, count)
        cdef list native_reports = None if statuses is None else []
        native_objects = None
        if self.form & WAITS:
            # Ours first: our wait keeps the native ones moving, while a native wait leaves ours to the helper.
            self.wait_for_all_ours()
        elif not self.all_ours_are_ready():
            self.look_around()
            if not self.all_ours_are_ready():
                return (False, None) if self.form & LOADS else False
        if self.natives is not None and not self.form & WAITS:
            answer = self.ask_native("all", native_reports, False)
            flag, native_objects = answer if self.form & LOADS else (answer, None)
            if not flag:
                return answer
        self.take_ours(None, reports)
        try:
            if self.natives is not None and self.form & WAITS:
                native_objects = self.ask_native("all", native_reports, True)
        finally:
            if self.natives is not None and reports is not None:
                for place, report in zip(self.native_places, native_reports):
                    copy_status(reports[place], report)
        objects = self.finish(count, self.native_places, native_objects)
        if not self.form & LOADS:
            return True
        return objects if self.form & WAITS else (True, objects)

    cdef tuple first_ready(self, status):
        """The index, flag and object that `testany` would give just now."""
        cdef Py_ssize_t place
        cdef bint has_active = False
        for place in range(len(self.items)):
            item = self.items[place]
            if is_ready(item):
                if self.form & PEEKS:
                    return place, item.Get_status(status), None
                return place, True, (<Request>item).conclude(self.name, status, self.form & LOADS)
            has_active |= is_active(item)
        if self.natives is not None:
            report = MPI.Status()
            index, flag, *obj = self.ask_native("any", report, False)
            if index != UNDEFINED:
                if status is not None:
                    copy_status(status, report)
                return self.native_places[index], True, obj[0] if obj else None
            has_active |= not flag
        if not has_active:
            clear_status(status)
        return UNDEFINED, not has_active, None

    cdef on_any(self, status):
        check_status(status)
        index, flag, obj = self.first_ready(status)
        if not flag and self.comm is not None and not self.form & WAITS:
            self.look_around()
            index, flag, obj = self.first_ready(status)
        while not flag and self.form & WAITS:
            self.wait_for_news()
            index, flag, obj = self.first_ready(status)
        if self.form & WAITS:
            return (index, obj) if self.form & LOADS else index
        return (index, flag, obj) if self.form & LOADS else (index, flag)

    cdef tuple those_ready(self, statuses):
        """The indices and objects that `testsome` would give just now."""
        cdef list places = [place for place in range(len(self.items)) if is_ready(self.items[place])]
        cdef list native_reports = []
        native_indices = native_objects = None
        if self.natives is not None:
            answer = self.ask_native("some", native_reports, False)
            native_indices, native_objects = answer if self.form & LOADS else (answer, None)
        if self.comm is None and native_indices is None:
            return None, None
        from_native = [self.native_places[index] for index in native_indices or ()]
        places = sorted(places + from_native)
        cdef list reports = None if statuses is None else statuses_for(statuses, len(places))
        self.take_ours(places, reports)
        indices = [places.index(place) for place in from_native]
        for index, report in zip(indices if reports is not None else (), native_reports):
            copy_status(reports[index], report)
        return places, self.finish(len(places), indices, native_objects)

    cdef on_some(self, statuses):
        if statuses is not None:
            statuses_for(statuses[:], len(self.items))  # Refuse a bad one before anything completes.
        if self.comm is not None:
            self.look_around()
        places, objects = self.those_ready(statuses)
        while places == [] and self.form & WAITS:
            self.wait_for_news()
            places, objects = self.those_ready(statuses)
        return (places, objects) if self.form & LOADS else places


cdef Call sort_out(str name, int form, tuple items):
    """None if no request is ours."""
    cdef Py_ssize_t place, our_count = 0
    cdef Call call = Call.__new__(Call)
    for item in items:
        if type(item) is Request:
            our_count += 1
            if call.comm is None and (<Request>item).is_active:
                call.comm = (<Request>item).comm
    if our_count == 0:
        return None
    call.name, call.form, call.items = name, form, items
    call.pickles = [] if form & LOADS else None
    for place in range(len(items) if our_count < len(items) else 0):
        if type(items[place]) is not Request:
            call.add_native(items[place], place)
    return call


cdef tuple without_ours(tuple items):
    return tuple([MPI.REQUEST_NULL if type(item) is Request else item for item in items])


cdef dispatch(cls, str name, int form, Amount amount, requests, statuses):
    cdef tuple items = tuple(requests)  # A copy, since the GIL may be dropped.
    cdef Call call = sort_out(name, form, items)
    if call is None:
        return native[name](cls, items, statuses)
    if call.comm is None and call.natives is not None:  # None of ours is active.
        return native[name](cls, without_ours(items), statuses)
    if amount == ALL:
        return call.on_all(statuses)
    return call.on_any(statuses) if amount == ANY else call.on_some(statuses)


def family_member(str name):
    """The replacement for the class method of this name."""
    lower = name.lower()
    cdef int form = PEEKS if lower.startswith("get_status") else LOADS if name == lower else 0
    form |= WAITS if lower.startswith("wait") else 0
    cdef Amount amount = ANY if name.endswith("any") else ALL if name.endswith("all") else SOME

    def with_status(cls, requests, status=None):
        return dispatch(cls, name, form, amount, requests, status)

    def with_statuses(cls, requests, statuses=None):
        return dispatch(cls, name, form, amount, requests, statuses)

    return with_status if amount == ANY else with_statuses
