"""A compiled stand-in for a function, which passes the arguments on unparsed and can measure each call.

Measuring changes the pointer by which Python calls it, and so costs nothing while it is off.
"""

from cpython.pythread cimport PyThread_get_thread_ident
from libc.stdint cimport int32_t, int64_t, uint64_t
from libc.string cimport memset
cimport cython

from ompi_py.instrument.meter cimport Meter, Usage, this_meter
from ompi_py.instrument.record cimport CALL, NO_SITE, OURS, Event, Site, Totals, add_event, is_recording
from ompi_py.instrument.record cimport lock_record, record
from ompi_py.instrument.sites cimport describe_callee, name_this_thread, site_of_caller
from ompi_py.instrument.sizes cimport bytes_in_first_buffer
from ompi_py.system.caller cimport unlock
from ompi_py.system.linux cimport MICROSECOND, cpu_ns, now_ns

import operator
import threading


cdef enum:
    SHORTEST_SLEEP = 20 * MICROSECOND  # Less than that between two polls is the loop itself.


cdef long main_thread = threading.main_thread().ident


cdef extern from "ompi_py/compat/free_threading.h":
    """
    static void ompi_py_set_vectorcall(PyTypeObject *type, Py_ssize_t offset, int is_method)
    {
        type->tp_vectorcall_offset = offset;
        type->tp_call = PyVectorcall_Call;
        type->tp_flags |= Py_TPFLAGS_HAVE_VECTORCALL | (is_method ? Py_TPFLAGS_METHOD_DESCRIPTOR : 0);
        PyType_Modified(type);
    }
    """
    void set_vectorcall "ompi_py_set_vectorcall"(void* type, Py_ssize_t offset, bint is_method)
    object forward_unlocked "vectorcall_unlocked"(function, PyObject** args, size_t count, PyObject* names)
    object PyMethod_New(object function, object instance)


@cython.no_gc
cdef class Wrapper:
    def __init__(self, wrapped):
        self.vectorcall = forward
        self.wrapped = wrapped

    def __call__(self, *args, **kwargs):
        """`make_callable` puts `vectorcall` in this place."""

    def __getattr__(self, name):
        return getattr(self.wrapped, name)

    def __reduce__(self):
        return operator.getitem, ((self.wrapped,), 0)

    def __repr__(self):
        return repr(self.wrapped)

    @property
    def __doc__(self):
        return self.wrapped.__doc__

    @property
    def __wrapped__(self):
        return self.wrapped

    def measure_as(self, str name, str kind, int traits) -> None:
        """While the record is open. `kind` says what such calls are, to explain a native one."""
        if self.unmeasured == NULL:
            describe_callee(&self.callee, name, kind)
            self.traits, self.unmeasured, self.vectorcall = traits, self.vectorcall, measure


@cython.no_gc
cdef class MethodWrapper(Wrapper):
    def __get__(self, instance, owner):
        return self if instance is None else PyMethod_New(self, instance)

    def __reduce__(self):
        name = self.wrapped.__qualname__
        return name if "." in name else Wrapper.__reduce__(self)

    @property
    def __doc__(self):
        return self.wrapped.__doc__


cdef void make_callable(type wrapper_class, bint is_method) noexcept:
    set_vectorcall(<void*>wrapper_class, <Py_ssize_t>&(<Wrapper><PyObject*>NULL).vectorcall, is_method)


make_callable(Wrapper, False)
make_callable(MethodWrapper, True)


cdef object forward(Wrapper wrapper, PyObject** args, size_t count_and_flag, PyObject* names):
    return forward_unlocked(wrapper.wrapped, args, count_and_flag, names)


cdef inline bint found_nothing(result) noexcept:
    """Of what any poll returns: a flag, a message, indices, or a tuple with one of them."""
    if type(result) is tuple and len(<tuple>result) > 1:
        first = (<tuple>result)[0]
        result = (<tuple>result)[1] if type(first) is int else first
    return result is False or result is None or (type(result) is list and not <list>result)


cdef struct Call:
    int32_t site
    int64_t start
    uint64_t event  # How many had been written, with its own.
    Event* slice


cdef int64_t time_asleep(Meter* meter, int64_t now) noexcept:
    """Since this was last asked."""
    cdef int64_t cpu = cpu_ns(), asleep = now - meter.cpu_read_at - (cpu - meter.cpu_ns)
    meter.cpu_read_at, meter.cpu_ns = now, cpu
    return max(asleep, 0)


cdef inline void begin(Call* call, Meter* meter, int traits) noexcept:
    cdef Totals* totals = &record.totals
    cdef Site* site = &record.sites[call.site]
    call.start = now_ns()
    if not lock_record():
        return
    if not meter.last_return:  # What a thread did before its first call is no stretch between two.
        meter.last_site = NO_SITE
        meter.last_return = totals.began if totals.last_site == NO_SITE else call.start
        meter.is_main_thread = PyThread_get_thread_ident() == main_thread
    cdef int64_t stretch = call.start - meter.last_return, idle = 0
    if meter.polled_in_vain and traits & POLL:  # Programs sleep between polls, or poll as they work.
        idle = stretch if stretch < SHORTEST_SLEEP else min(stretch, time_asleep(meter, call.start))
    totals.between_polls_ns += idle
    site.computing_ns += stretch - idle
    if stretch - idle > site.longest_computing_ns:
        site.longest_computing_ns, site.follows = stretch - idle, meter.last_site
    if meter.is_main_thread:
        totals.main_thread_since = call.start
    site.open_calls += 1
    site.open_since_sum += call.start
    if totals.threads_in_calls == 0:
        totals.communicating_since = call.start
    totals.threads_in_calls += 1
    if record.events != NULL:
        call.slice = add_event()
        call.slice[0] = Event(call.start, 0, 0, 0, 0, call.site, meter.name, 0, CALL, OURS)
        call.event = totals.events
    unlock(&record.lock)


cdef inline void end(const Call* call, Meter* meter, int traits, uint64_t size) noexcept:
    cdef Totals* totals = &record.totals
    cdef Site* site = &record.sites[call.site]
    cdef Usage* usage = &meter.usage
    cdef int64_t now = now_ns(), late = 0, pickling = 0
    cdef Event* event
    if usage.server == OURS:
        pickling = usage.pickling_ns
        late = now - call.start if meter.polled_in_vain else 0 if traits & ONE_SIDED else usage.late_ns
        late = min(late, now - call.start - pickling)
    meter.last_site, meter.last_return = call.site, now
    if meter.polled_in_vain and now - meter.cpu_read_at > SHORTEST_SLEEP:
        time_asleep(meter, now)
    if not (is_recording and lock_record()):  # The call may have forked.
        return
    if meter.is_main_thread:
        totals.main_thread_ns += now - call.start
        totals.main_thread_since = 0
    site.served[<int>usage.server].calls += 1
    site.served[<int>usage.server].ns += now - call.start
    site.bytes += size
    site.late_ns += late
    site.pickling_ns += pickling
    site.open_calls -= 1
    site.open_since_sum -= call.start
    totals.threads_in_calls -= 1
    if totals.threads_in_calls == 0:
        totals.communication_ns += now - totals.communicating_since
    totals.last_site, totals.last_return = call.site, now
    if record.events != NULL:
        event = call.slice if totals.events - call.event < record.event_room else add_event()
        event[0] = Event(call.start, now, size, late, pickling, call.site, meter.name, 0, CALL, usage.server)
    unlock(&record.lock)


cdef object pass_on(Wrapper wrapper, Meter* meter, PyObject** args, size_t count_and_flag, PyObject* names):
    """Nothing that happens in it counts as the outermost call's message, pickle or server."""
    meter.depth += 2
    try:
        return wrapper.unmeasured(wrapper, args, count_and_flag, names)
    finally:
        meter.depth -= 2


cdef object measure(Wrapper wrapper, PyObject** args, size_t count_and_flag, PyObject* names):
    cdef Meter* meter = this_meter()
    cdef Usage* usage = &meter.usage
    cdef Call call = Call(NO_SITE, 0, 0, NULL)
    cdef uint64_t size = 0
    cdef bint is_in_vain = False
    if is_recording and not meter.depth:
        call.site = site_of_caller(&wrapper.callee)
    if call.site == NO_SITE:
        return pass_on(wrapper, meter, args, count_and_flag, names)
    if record.events != NULL and not meter.is_named:
        meter.name = name_this_thread()
        meter.is_named = True
    memset(usage, 0, sizeof(Usage))
    meter.depth, meter.takes_messages = 1, wrapper.traits & MESSAGES
    begin(&call, meter, wrapper.traits)
    try:
        result = wrapper.unmeasured(wrapper, args, count_and_flag, names)
        is_in_vain = wrapper.traits & POLL and found_nothing(result) != bool(wrapper.traits & TRUE_IF_IN_VAIN)
        size = max(usage.pickled[0], usage.pickled[1]) or max(usage.moved[0], usage.moved[1])
        if not size and wrapper.traits & BUFFERS and not (usage.server == OURS and meter.takes_messages):
            size = bytes_in_first_buffer(args, PyVectorcall_NARGS(count_and_flag), names)
        return result
    finally:
        meter.depth, meter.polled_in_vain = 0, is_in_vain
        end(&call, meter, wrapper.traits, size)
