"""Bringing what the ranks have measured to rank 0, however the job ends, and having that written out.

No step needs Python, which by then is gone or may be stuck, so a job ends just as it would unmeasured. Each
rank sends its record as control messages when it leaves or is told to abort. Rank 0 appends them to a spool
file, and then runs `diagnose.profile.output` on that in a new interpreter.
"""

from libc.errno cimport EINTR, ENOSPC, errno
from libc.stdint cimport uint32_t
from libc.stdio cimport fflush, fprintf, stderr
from libc.stdlib cimport calloc
from libc.string cimport strerror
from posix.types cimport pid_t
from posix.unistd cimport usleep, write
from posix.wait cimport waitpid

from ompi_py.instrument.record cimport CLOCK, JOB, TOTALS, Bytes, Chunk, ClockOffset, Part, close_record
from ompi_py.instrument.record cimport is_recording, part_of_record, record
from ompi_py.pml.create cimport Pml
from ompi_py.pml.engine cimport Engine, leave, leave_work_behind
from ompi_py.pml.progress cimport poll_once
from ompi_py.runtime.clocks cimport ask_time, await_mpi, tell_time
from ompi_py.runtime.control cimport COORDINATOR, RECORD, control, tell
from ompi_py.system.atomics cimport exchange, load_acquire, load_relaxed, store_release
from ompi_py.system.caller cimport lock, native_caller, unlock
from ompi_py.system.libmpi cimport Handle, MpiRequest, handle_of, mpi_isum
from ompi_py.system.linux cimport MICROSECOND, MILLISECOND, now_ns


cdef extern from "<spawn.h>" nogil:
    ctypedef struct posix_spawn_file_actions_t:
        pass
    int posix_spawn_file_actions_init(posix_spawn_file_actions_t* actions)
    int posix_spawn_file_actions_adddup2(posix_spawn_file_actions_t* actions, int descriptor, int copy)
    int posix_spawn(
        pid_t* child, const char* path, const posix_spawn_file_actions_t* actions, const void* attributes,
        char** arguments, char** environment
    )


cdef enum:
    PATIENCE = 2000 * MILLISECOND  # With ranks that may be dead, once nothing more arrives.
    TIME_PER_EVENT = 10 * MICROSECOND  # Several times what writing one takes.


cdef Engine* engine = NULL
cdef Handle comm
cdef int* leaders = NULL  # The lowest rank of each node, if clocks are compared.
cdef int leader_count = 0

# On rank 0.
cdef int spool = -1  # Written under the engine's lock.
cdef int spool_error = 0
cdef uint32_t chunks = 0, whole_records = 0, is_being_output = False, was_output = False
cdef posix_spawn_file_actions_t redirections
cdef char** writer_command
cdef char** writer_environment


cdef void append(const char* data, size_t size) noexcept nogil:
    global spool_error
    cdef ssize_t written
    while size and not spool_error:
        written = write(spool, data, size)
        if written > 0:
            data, size = data + written, size - written
        elif written == 0 or errno != EINTR:
            spool_error = errno if written else ENOSPC


cdef void take_record(int rank, int part, const char* data, size_t size) noexcept nogil:
    """Under the engine's lock."""
    cdef Chunk chunk = Chunk(rank, part, size)
    if spool < 0 or is_being_output:
        return
    append(<char*>&chunk, sizeof(chunk))
    append(data, size)
    store_release(&chunks, chunks + 1)
    store_release(&whole_records, whole_records + (part == TOTALS))


cdef void send_record(Caller* caller) noexcept nogil:
    """Only the first call does. Whatever drives the engine afterwards moves it."""
    cdef Bytes content
    cdef int part
    if engine == NULL or not close_record():
        return
    lock(&engine.sink.lock, caller)
    for part in range(<int>TOTALS + 1):
        content = part_of_record(<Part>part)
        if engine.rank == COORDINATOR:
            take_record(engine.rank, part, content.data, content.size)
        elif content.size and not engine.failure:
            if not tell(
                engine, COORDINATOR, RECORD, control(engine.rank, part, 0), content.data, content.size
            ):
                break
            leave_work_behind(engine)
    leave(engine, caller)


cdef void measure_clocks() noexcept nogil:
    """Collective. Once at each end of the run, since clocks also drift."""
    cdef Caller caller = native_caller(False)
    cdef ClockOffset offset
    cdef int node
    for node in range(1, leader_count):
        if engine.rank == leaders[node]:
            tell_time(comm, COORDINATOR)
        elif engine.rank == COORDINATOR and ask_time(comm, leaders[node], &offset) == 0:
            lock(&engine.sink.lock, &caller)
            take_record(leaders[node], CLOCK, <char*>&offset, sizeof(offset))
            unlock(&engine.sink.lock)


cdef void await_records(Caller* caller) noexcept nogil:
    cdef uint32_t seen = load_acquire(&chunks)
    cdef int64_t until = now_ns() + PATIENCE
    while load_acquire(&whole_records) < <uint32_t>engine.size and now_ns() < until:
        if load_relaxed(&engine.failure):
            return
        if caller.may_call_mpi:  # Else the helper does it.
            poll_once(engine, caller)
        if load_acquire(&chunks) == seen:
            usleep(200)
        else:
            seen, until = load_acquire(&chunks), now_ns() + PATIENCE


cdef void run_writer(Caller* caller) noexcept nogil:
    cdef pid_t writer
    lock(&engine.sink.lock, caller)
    cdef bint is_second = exchange(&is_being_output, True)
    unlock(&engine.sink.lock)
    while is_second and not load_acquire(&was_output):  # An abort has met the shutdown.
        usleep(1000)
    if is_second:
        return
    cdef int error = spool_error or posix_spawn(
        &writer, writer_command[0], &redirections, NULL, writer_command, writer_environment
    )
    if error:
        fprintf(stderr, b"ompi-py: cannot write the profile or the trace: %s\n", strerror(error))
        fflush(stderr)
    while not error and waitpid(writer, NULL, 0) < 0 and errno == EINTR:
        pass
    store_release(&was_output, True)


cdef void output_records(Caller* caller, bint has_drained) noexcept nogil:
    """Collective if the job has drained: a rank that went on to exit could have the launcher end rank 0."""
    cdef int64_t nothing = 0, total
    cdef MpiRequest request
    if engine == NULL or not is_recording:
        return
    if has_drained:
        measure_clocks()
    if engine.rank == COORDINATOR and not has_drained:
        await_records(caller)
    if engine.rank == COORDINATOR:
        run_writer(caller)
    if has_drained and mpi_isum(&nothing, &total, 1, comm, &request) == 0:
        await_mpi(&request)


cdef int64_t time_to_output() noexcept nogil:
    """The most for which an abort has to allow."""
    return 0 if engine == NULL else <int64_t>engine.size * record.event_room * TIME_PER_EVENT


def open_collector(Pml pml not None, private_comm, list node_leaders) -> None:
    global engine, comm, leaders, leader_count
    leaders = <int*>calloc(len(node_leaders) + 1, sizeof(int))
    if leaders == NULL:
        raise MemoryError
    for node, leader in enumerate(node_leaders):
        leaders[node] = leader
    engine, comm, leader_count = pml.engine, handle_of(private_comm), len(node_leaders)


cdef extern from "<string.h>" nogil:
    char* strdup(const char* text)


cdef char** lasting_copy(list words) except NULL:
    cdef char** copy = <char**>calloc(len(words) + 1, sizeof(char*))
    if copy == NULL:
        raise MemoryError
    for index, word in enumerate(words):
        copy[index] = strdup(word)
    return copy


def open_spool(int descriptor, int trace, bytes job, list command, list environment) -> None:
    """On rank 0. The command gets the spool as descriptor 0, and `trace`, unless negative, as 3."""
    global spool, writer_command, writer_environment
    writer_command, writer_environment = lasting_copy(command), lasting_copy(environment)
    if (
        posix_spawn_file_actions_init(&redirections)
        or posix_spawn_file_actions_adddup2(&redirections, descriptor, 0)
        or (trace >= 0 and posix_spawn_file_actions_adddup2(&redirections, trace, 3))
    ):
        raise MemoryError
    spool = descriptor
    take_record(COORDINATOR, JOB, job, len(job))


def compare_clocks() -> None:
    with nogil:
        measure_clocks()
