"""Which schedule serves which call."""

from ompi_py.coll cimport call as kinds
from ompi_py.coll.call cimport Call, Operation, is_exchange
from ompi_py.coll.exchanges cimport plan_alltoall, plan_exchange
from ompi_py.coll.executor cimport end_schedule, run_schedule
from ompi_py.coll.group cimport Group
from ompi_py.coll.reductions cimport plan_reduce_scatter, plan_reduction, plan_scan
from ompi_py.coll.schedule cimport Schedule, new_schedule
from ompi_py.coll.trees cimport plan_allgather, plan_barrier, plan_broadcast, plan_gather, plan_scatter
from ompi_py.system.caller cimport NO_MEMORY, Caller, Outcome


cdef inline void plan(Schedule* schedule, const Call* call) noexcept nogil:
    cdef Operation operation = call.operation
    if is_exchange(call):
        plan_exchange(schedule, call)
    elif operation == kinds.BROADCAST:
        plan_broadcast(schedule, call.received.data, call.size, call.root)
    elif operation in (kinds.REDUCE, kinds.ALLREDUCE):
        plan_reduction(schedule, call)
    elif operation in (kinds.SCAN, kinds.EXSCAN):
        plan_scan(schedule, call)
    elif operation in (kinds.REDUCE_SCATTER, kinds.REDUCE_SCATTER_BLOCK):
        plan_reduce_scatter(schedule, call)
    elif operation == kinds.GATHER:
        plan_gather(schedule, call)
    elif operation == kinds.SCATTER:
        plan_scatter(schedule, call)
    elif operation in (kinds.ALLGATHER, kinds.ALLGATHERV):
        plan_allgather(schedule, call)
    elif operation == kinds.ALLTOALL:
        plan_alltoall(schedule, call)
    else:
        plan_barrier(schedule)


cdef inline Outcome run_and_end(Schedule* schedule, Caller* caller) noexcept nogil:
    cdef Outcome outcome = run_schedule(schedule, caller)
    end_schedule(schedule, caller)
    return outcome


cdef inline Outcome run_by_messages(Group* group, Caller* caller, const Call* call) noexcept nogil:
    """All or a phase of the blocking call that the group has entered."""
    cdef Schedule* schedule = new_schedule(group, call)
    if schedule == NULL:
        return NO_MEMORY
    plan(schedule, call)
    return run_and_end(schedule, caller)
