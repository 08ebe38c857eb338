"""Whether the program stays in one blocking call of the MPI library, which only its stack can tell.

A thread takes samples of it, and only while the program makes no call of ours. No job is stuck unless rank 0
is, so that rank looks once a second by itself, and the others when the coordinator asks for their state.
"""

from libc.stdint cimport int64_t
from libc.stdio cimport snprintf
from libc.string cimport strlen, strncmp
from posix.unistd cimport usleep

from ompi_py.compat.mpi_stack cimport ELSEWHERE, IN_CALL, Finding, MpiCall, choose_this_thread
from ompi_py.compat.mpi_stack cimport count_other_threads, name_of_caller, name_of_function, sample
from ompi_py.pml.engine cimport Unexpected, length_of, unexpected_of
from ompi_py.pml.matching cimport Entry
from ompi_py.runtime.control cimport COORDINATOR, HAS_NEW_THREADS, HAS_OTHER_THREADS, IS_IN_COLLECTIVE
from ompi_py.runtime.control cimport IS_IN_MPI, IS_IN_ROOTED, MISSES_MESSAGE
from ompi_py.system.atomics cimport fetch_add, load_acquire, load_relaxed, store_relaxed
from ompi_py.system.caller cimport Caller, lock, native_caller, unlock
from ompi_py.system.interpreter cimport is_python_closed
from ompi_py.system.linux cimport MILLISECOND, futex_wait, futex_wake_all, now_ns
from ompi_py.system.lists cimport ListItem
from ompi_py.system.threads cimport start_thread


cdef extern from "Python.h" nogil:
    void* PyThreadState_Get()
    void* PyThreadState_Next(void* thread)
    void* PyInterpreterState_Main()
    void* PyInterpreterState_ThreadHead(void* interpreter)
    const char* strcasestr(const char* text, const char* word)


cdef enum:
    LOOK_INTERVAL = 500 * MILLISECOND
    SAMPLES_PER_LOOK = 4
    LONGEST_SAMPLE_INTERVAL = 20 * MILLISECOND  # It grows by a millisecond each second.
    SAMPLES_TO_STAY = 10
    TIME_TO_STAY = 500 * MILLISECOND
    LONGEST_SILENCE = 1500 * MILLISECOND  # With no sample in MPI for this long, the thread may have left.
    CENSUS_INTERVAL = 200 * MILLISECOND
    INTEREST = 2000 * MILLISECOND  # How long a question keeps us sampling.
    MOST_SEARCHED = 10000
    RECEIVES = 1 << 30  # A kind of call, beside those in control.pxd.


cdef Engine* engine = NULL
cdef Notice notice
cdef void* thread_state
cdef int first_threads  # The pools of NumPy and MPI, which never communicate for the program.
cdef uint32_t questions = 0
cdef uint32_t is_off = False

# Under the engine's lock.
cdef bint has_thread = False
cdef uint32_t flags = 0
cdef uint64_t stays = 0
cdef const char* function
cdef const char* called_from


cdef bint mentions(const char* name, const char* words) noexcept nogil:
    """Each word ends with a null, and so does the list."""
    while words[0] and strcasestr(name, words) == NULL:
        words += strlen(words) + 1
    return words[0] != 0


cdef uint32_t kind_of(const char* name, const char* caller_name) noexcept nogil:
    """Nothing, for a call that polls, works alone, or waits for files or for processes outside the job."""
    if name == NULL:
        return IS_IN_MPI | RECEIVES | IS_IN_COLLECTIVE
    if mentions(name, b"test\0iprobe\0improbe\0file\0win\0spawn\0accept\0connect\0join\0local\0pack\0"):
        return 0
    if mentions(name, b"recv\0probe\0wait\0"):
        return IS_IN_MPI | RECEIVES
    if mentions(name, b"send\0"):
        return IS_IN_MPI
    if mentions(name, b"_bcast\0_gather\0_scatter\0_reduce\0scan\0"):
        # mpi4py makes those that we hand to MPI ourselves.
        return IS_IN_MPI | IS_IN_COLLECTIVE | (0 if strncmp(caller_name, b"MPI.", 4) == 0 else IS_IN_ROOTED)
    if mentions(name, b"barrier\0_all\0_comm_\0_cart_\0graph\0intercomm\0neighbor\0finalize\0"):
        return IS_IN_MPI | IS_IN_COLLECTIVE
    return 0


cdef uint32_t take_census() noexcept nogil:
    cdef int count
    if count_other_threads(&count) or is_python_closed():
        return HAS_OTHER_THREADS
    # Without the GIL, only our own thread's state may be followed.
    if PyInterpreterState_ThreadHead(PyInterpreterState_Main()) != thread_state:
        return HAS_OTHER_THREADS
    if PyThreadState_Next(thread_state) != NULL:
        return HAS_OTHER_THREADS
    return HAS_NEW_THREADS if count > first_threads else 0


cdef void publish(uint32_t found, const char* name, const char* caller_name) noexcept nogil:
    global flags, stays, function, called_from
    cdef Caller caller = native_caller(False)
    lock(&engine.sink.lock, &caller)
    cdef bint is_news = found != flags
    flags, function, called_from = found, name, caller_name
    stays += is_news
    if is_news and found and engine.rank == COORDINATOR:
        notice()
    unlock(&engine.sink.lock)


cdef inline bint is_over() noexcept nogil:
    return load_relaxed(&is_off) or load_relaxed(&engine.failure) or is_python_closed()


cdef inline bint is_same(const MpiCall* one, const MpiCall* other) noexcept nogil:
    return (
        one.frame == other.frame and one.return_address == other.return_address
        and one.registers == other.registers and one.stack == other.stack
    )


cdef bint find_call(MpiCall* call) noexcept nogil:
    cdef int _sample
    cdef Finding finding
    for _sample in range(SAMPLES_PER_LOOK):
        finding = sample(NULL, call)
        if finding in (IN_CALL, ELSEWHERE):
            return finding == IN_CALL
    return False


cdef void follow(const MpiCall* call, uint32_t turns) noexcept nogil:
    """Until the thread leaves the call, or nobody asks any more."""
    cdef const char* name = name_of_function(call)
    cdef const char* caller_name = name_of_caller(call)
    cdef uint32_t kind = kind_of(name, caller_name), asked = load_acquire(&questions)
    cdef int64_t now = now_ns(), since = now, seen_at = now, asked_at = now, next_census = now + TIME_TO_STAY
    cdef int64_t samples = 0
    cdef MpiCall latest
    cdef Finding finding
    while kind and not is_over() and load_relaxed(&engine.turns) == turns:
        finding = sample(call, &latest)
        now = now_ns()
        if finding == ELSEWHERE or (finding == IN_CALL and not is_same(call, &latest)):
            break
        if finding == IN_CALL:
            seen_at, samples = now, samples + 1
        if load_acquire(&questions) != asked or engine.rank == COORDINATOR:
            asked, asked_at = load_acquire(&questions), now
        if now - seen_at > LONGEST_SILENCE or now - asked_at > INTEREST:
            break
        if samples >= SAMPLES_TO_STAY and now >= next_census:
            publish(kind | take_census(), name, caller_name)
            next_census = now + CENSUS_INTERVAL
        usleep(min((now - since) // 1000, <int64_t>LONGEST_SAMPLE_INTERVAL) // 1000)
    publish(0, NULL, NULL)


cdef void* run(void* unused) noexcept nogil:
    cdef uint32_t turns, asked = 0
    cdef MpiCall call
    while not is_over():
        if engine.rank != COORDINATOR and load_acquire(&questions) == asked:
            futex_wait(&questions, asked, -1)
        asked, turns = load_acquire(&questions), load_relaxed(&engine.turns)
        usleep(LOOK_INTERVAL // 1000)
        if is_over() or load_relaxed(&engine.turns) != turns or load_relaxed(&engine.mailbox.waiting_threads):
            continue
        if find_call(&call):
            follow(&call, turns)
        else:
            usleep(LOOK_INTERVAL // 1000)
    return NULL


cdef void open_sampler(Engine* opened, Notice when_in_mpi) noexcept:
    """For the calling thread. On the coordinator's rank, `when_in_mpi` is called under the engine's lock."""
    global engine, notice, thread_state
    cdef Caller caller = native_caller(False)
    thread_state, notice = PyThreadState_Get(), when_in_mpi
    with nogil:
        choose_this_thread()
        count_other_threads(&first_threads)
        lock(&opened.sink.lock, &caller)
        engine = opened
        if engine.rank == COORDINATOR:
            ask_for_samples()
        unlock(&opened.sink.lock)


def stop_sampling() -> None:
    """The program knows processes outside the job, for which it may wait in MPI as long as it likes."""
    store_relaxed(&is_off, True)


cdef void ask_for_samples() noexcept nogil:
    global has_thread
    if engine != NULL and not is_over():
        fetch_add(&questions, 1)
        futex_wake_all(&questions)
        has_thread = has_thread or start_thread(b"ompi-py-sampler", run)


cdef const Unexpected* oldest_unreceived() noexcept nogil:
    """Of the program's own messages, whose contexts are multiples of four."""
    cdef ListItem* item = engine.unexpected.entries.next
    cdef int searched = 0
    while item != &engine.unexpected.entries and searched < MOST_SEARCHED:
        if (<Entry*>item).key.context % 4 == 0:
            return unexpected_of(<Entry*>item)
        item, searched = item.next, searched + 1
    return NULL


cdef uint32_t native_state(uint64_t* activity) noexcept nogil:
    """The flags for the coordinator. None unless the program stays in one call."""
    if flags == 0:
        return 0
    activity[0] += stays
    return flags & ~RECEIVES | (MISSES_MESSAGE if flags & RECEIVES and oldest_unreceived() != NULL else 0)


cdef bint describe_native_call(char* text, size_t room) noexcept nogil:
    """In the lines of a wait's text."""
    if flags == 0:
        return False
    cdef const Unexpected* message = oldest_unreceived()
    cdef const char* name = function
    if name == NULL:
        name = b"a call of MPI's"
    cdef int length = snprintf(text, room, b"\n%.100s, called from %.100s", name, called_from)
    if message != NULL:
        snprintf(
            text + length, room - length, b"\nunreceived from Python on rank %d: tag %d, %llu bytes",
            message.vc.rank, message.entry.key.tag, <unsigned long long>length_of(message)
        )
    return True
