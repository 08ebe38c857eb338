from libc.stdint cimport int64_t, uint32_t

from ompi_py.pml.engine cimport Engine


cdef struct Standstill:
    # Of a job in which every rank has gone, waits in a call of ours, or stays in one of MPI's.
    int in_mpi  # How many do the last.
    uint32_t their_flags  # All together.
    uint32_t others_flags


cdef enum Verdict:
    GO_ON
    RAISE
    END_JOB


cdef void open_mixing(str on_deadlock, str remedy)
cdef Verdict judge(Engine* engine, const Standstill* standstill, int64_t grace) noexcept nogil
