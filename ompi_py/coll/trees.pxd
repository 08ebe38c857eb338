from ompi_py.coll.call cimport Call
from ompi_py.coll.group cimport Subgroup
from ompi_py.coll.schedule cimport Schedule


cdef void broadcast_among(
    Schedule* schedule, const Subgroup* among, char* data, size_t size, int root
) noexcept nogil
cdef void plan_barrier(Schedule* schedule) noexcept nogil
cdef void plan_broadcast(Schedule* schedule, char* data, size_t size, int root) noexcept nogil
cdef void plan_gather(Schedule* schedule, const Call* call) noexcept nogil
cdef void plan_scatter(Schedule* schedule, const Call* call) noexcept nogil
cdef void plan_allgather(Schedule* schedule, const Call* call) noexcept nogil
