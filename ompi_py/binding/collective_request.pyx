"""What the request of a nonblocking or persistent collective owns: its schedule, and its buffers."""

from cpython.ref cimport Py_INCREF
cimport cython

from ompi_py.coll.call cimport NO_FAULT, PERSISTENT, report_fault
from ompi_py.coll.executor cimport end_schedule, start_schedule
from ompi_py.runtime.error_text cimport describe
from ompi_py.system.atomics cimport load_acquire
from ompi_py.system.caller cimport OK, Caller, Outcome, has_run_its_course, python_caller, retake_gil


@cython.final
@cython.no_gc
@cython.freelist(16)
cdef class Collective:
    def __dealloc__(self):
        cdef Schedule* schedule = self.schedule
        cdef Caller caller = python_caller()
        if schedule == NULL:
            return
        if load_acquire(&schedule.is_done) or (schedule.form == PERSISTENT and schedule.starts == 0):
            end_schedule(schedule, &caller)
            retake_gil(&caller)
        else:  # The job is ending without it.
            Py_INCREF((self.collectives, self.buffers, self.sendbuf, self.recvbuf))

    cdef int restart(self, Communicator comm, str name, Request** request) except -1:
        cdef Caller caller = python_caller()
        if self.buffers is not None:
            self.buffers.pack()
        cdef Outcome outcome = start_schedule(self.schedule, &caller, request)
        retake_gil(&caller)
        return 0 if outcome == OK else comm.raise_outcome(name, outcome, None)

    cdef int unpack(self) except -1:
        if self.buffers is None or not load_acquire(&self.schedule.is_done):
            return 0
        return self.buffers.unpack() if has_run_its_course(self.schedule.outcome) else 0

    cdef str describe_failure(self, Communicator comm):
        self.collectives.group.has_raised_fault |= not has_run_its_course(self.schedule.outcome)
        if self.buffers is not None and self.buffers.callback is not None:
            error, self.buffers.callback.error = self.buffers.callback.error, None
            if error is not None:
                return f"the operator raised {error!r}"
        if self.schedule.fault.cause != NO_FAULT:
            report_fault(self.schedule.fault)
        return describe(self.schedule.outcome, comm.pml)
