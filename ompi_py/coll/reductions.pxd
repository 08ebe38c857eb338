from ompi_py.coll.call cimport Call
from ompi_py.coll.schedule cimport Schedule


cdef void plan_reduction(Schedule* schedule, const Call* call) noexcept nogil
cdef void plan_scan(Schedule* schedule, const Call* call) noexcept nogil
cdef void plan_reduce_scatter(Schedule* schedule, const Call* call) noexcept nogil
