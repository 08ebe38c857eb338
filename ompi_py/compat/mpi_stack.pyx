"""Finding out, from another thread, which call of the MPI library a thread is in.

MPI has no way to ask, and waits by polling, so the kernel cannot say either. As a profiler would, we have the
thread get SIGURG, and unwind its stack in the handler. That is done only from the code of MPI and its
transports, or from a system call, where the thread holds no lock that the unwinder needs.

No sleep or write of the program's may be cut short. So the signal comes from a timer on the thread's CPU
time, which fires outside system calls. It is sent directly only to a thread that does nothing but yield.

The libraries' names were checked on MPICH 4.1 and 5.0 and on Open MPI 5.0. If the program handles SIGURG, if
/proc is missing, or on a processor other than x86-64 and AArch64, nothing is ever found.
"""

from libc.errno cimport errno
from libc.stdint cimport int64_t, uint32_t
from libc.stdio cimport snprintf
from libc.stdlib cimport atoi, atol
from libc.string cimport memset, strchr, strlen, strncmp, strrchr, strstr
from posix.fcntl cimport O_CLOEXEC, O_RDONLY, open
from posix.unistd cimport close, getpid, read

from ompi_py.system.atomics cimport fetch_add, load_acquire
from ompi_py.system.libmpi cimport address_in_library
from ompi_py.system.linux cimport MILLISECOND, clock_ns, futex_wait, futex_wake_all


cdef extern from "ompi_py/compat/mpi_stack.h" nogil:
    ctypedef struct Frame "struct _Unwind_Context"
    ctypedef struct Library "struct dl_phdr_info":
        const char* dlpi_name
    ctypedef struct Dl_info:
        const char* dli_fname
        const char* dli_sname
    ctypedef struct DIR
    ctypedef struct Entry "struct dirent":
        char* d_name
    enum: _URC_NO_REASON, _URC_END_OF_STACK, SYS_gettid, SYS_tgkill, SIGURG

    int unwind "ompi_py_unwind"(int (*visit)(Frame*, void*) noexcept nogil, void* subject)
    uintptr_t _Unwind_GetIP(Frame* frame)
    uintptr_t _Unwind_GetCFA(Frame* frame)
    uint64_t kept_registers "ompi_py_kept_registers"(Frame* frame)
    uintptr_t program_counter "ompi_py_program_counter"(const void* context)
    uintptr_t stack_pointer "ompi_py_stack_pointer"(const void* context)
    bint ends_system_call "ompi_py_ends_system_call"(const void* context, int64_t* result)
    bint may_return_to "ompi_py_may_return_to"(uintptr_t frame, uintptr_t address)
    bint claim_signal "ompi_py_claim_signal"(void (*handler)(int, void*, void*) noexcept nogil)
    ctypedef void* timer_t
    bint create_timer "ompi_py_create_timer"(unsigned long thread, int id, int* clock, timer_t* timer)
    void set_timer "ompi_py_set_timer"(timer_t timer, long ns)
    void find_stack "ompi_py_find_stack"(unsigned long thread, uintptr_t* bottom, uintptr_t* top)
    void find_code "ompi_py_find_code"(const Library* library, uintptr_t* start, uintptr_t* end)
    int dl_iterate_phdr(int (*visit)(Library*, size_t, void*) noexcept nogil, void* subject)
    int dladdr(const void* address, Dl_info* info)
    DIR* opendir(const char* path)
    Entry* readdir(DIR* folder)
    int closedir(DIR* folder)
    unsigned long pthread_self()
    long syscall(long number, ...)


cdef enum:
    MOST_RANGES = 128
    MOST_FOREIGN_FRAMES = 10  # Between the handler and MPI: its own, the C library's and a driver's.
    STACK_BYTES = 4096  # Of the caller's, where a loop's counter would be.
    LEAST_DATA = 64  # A system call that returns more has moved that many bytes.
    PATIENCE = 25 * MILLISECOND  # Over two ticks of the slowest kernel.
    LEAST_YIELDS = 3  # In that time.


cdef struct Range:
    uintptr_t start
    uintptr_t end


cdef struct Usage:
    int64_t cpu_ns
    long sleeps
    long other_switches


cdef struct Walk:
    MpiCall call
    int foreign_frames


cdef const char* FAMILY[7]
FAMILY[:] = [b"/libmpi", b"/libopen-pal", b"/mca_", b"/libucp", b"/libuct", b"/libucs", b"/libfabric"]

cdef int chosen_id = 0
cdef unsigned long chosen
cdef uintptr_t in_library
cdef bint has_timer = False
cdef timer_t timer
cdef int cpu_clock
cdef Range stack, library
cdef Range family[MOST_RANGES]
cdef int family_size = 0

# The sampler sets the first before the signal, and reads the others once `answers` has changed.
cdef MpiCall expected, seen
cdef Finding finding
cdef uint32_t answers = 0


cdef inline bint holds(Range span, uintptr_t address) noexcept nogil:
    return span.start <= address < span.end


cdef bint is_in_family(uintptr_t address) noexcept nogil:
    cdef int index
    for index in range(family_size):
        if holds(family[index], address):
            return True
    return holds(library, address)


cdef int note_library(Library* loaded, size_t size, void* unused) noexcept nogil:
    global library, family_size
    cdef Range code
    cdef const char* name = strrchr(loaded.dlpi_name, ord("/"))
    cdef const char* prefix
    find_code(loaded, &code.start, &code.end)
    if name == NULL:  # The program itself. If MPI is linked into it, its calls cannot be told apart.
        return 0
    if holds(code, in_library):
        library = code
    for prefix in FAMILY:
        if strncmp(name, prefix, strlen(prefix)) == 0 and family_size < MOST_RANGES:
            family[family_size] = code
            family_size += 1
    return 0


cdef uint64_t digest_of_stack(uintptr_t frame) noexcept nogil:
    cdef const uint64_t* words = <const uint64_t*>frame
    cdef uint64_t digest = 0
    cdef size_t index
    for index in range(min(<uintptr_t>STACK_BYTES, stack.end - frame) // 8):
        digest = (digest ^ words[index]) * 0x9E3779B97F4A7C15ULL
    return digest


cdef int visit(Frame* frame, void* subject) noexcept nogil:
    cdef Walk* walk = <Walk*>subject
    cdef uintptr_t address = _Unwind_GetIP(frame)
    if holds(library, address):
        walk.call.entry = address
    elif is_in_family(address):
        pass
    elif walk.call.entry:
        walk.call.frame, walk.call.return_address = _Unwind_GetCFA(frame), address
        walk.call.registers = kept_registers(frame)
        return _URC_END_OF_STACK
    else:
        walk.foreign_frames += 1
    return _URC_NO_REASON if walk.foreign_frames < MOST_FOREIGN_FRAMES else _URC_END_OF_STACK


cdef bint trace(MpiCall* call) noexcept nogil:
    cdef Walk walk
    memset(&walk, 0, sizeof(walk))
    unwind(visit, &walk)
    call[0] = walk.call
    return holds(stack, call.frame)


cdef Finding examine(const void* context) noexcept nogil:
    cdef int64_t result = 0
    cdef bint is_system_call = ends_system_call(context, &result)
    if not holds(stack, stack_pointer(context)) or result > LEAST_DATA:
        return ELSEWHERE
    if is_system_call or is_in_family(program_counter(context)):
        if not trace(&seen):
            return ELSEWHERE
        seen.stack = digest_of_stack(seen.frame)
        return IN_CALL
    if expected.frame == 0:
        return UNCLEAR
    if stack_pointer(context) >= expected.frame or not may_return_to(expected.frame, expected.return_address):
        return ELSEWHERE
    return UNCLEAR if digest_of_stack(expected.frame) == expected.stack else ELSEWHERE


cdef void answer(int number, void* info, void* context) noexcept nogil:
    global finding
    cdef int programs_errno = errno
    if syscall(SYS_gettid) == chosen_id:
        finding = examine(context)
        fetch_add(&answers, 1)
        futex_wake_all(&answers)
    (&errno)[0] = programs_errno


cdef bint read_about(int thread, const char* file, char* text, size_t room) noexcept nogil:
    snprintf(text, room, b"/proc/self/task/%d/%s", thread, file)
    cdef int descriptor = open(text, O_RDONLY | O_CLOEXEC)
    if descriptor < 0:
        return False
    cdef ssize_t length = read(descriptor, text, room - 1)
    close(descriptor)
    text[max(length, 0)] = 0
    return True


cdef Usage usage_of_chosen() noexcept nogil:
    cdef char text[8192]
    cdef const char* sleeps = NULL
    cdef const char* others = NULL
    if read_about(chosen_id, b"status", text, sizeof(text)):
        sleeps = strstr(text, b"\nvoluntary_ctxt_switches:")
        others = strstr(text, b"nonvoluntary_ctxt_switches:")
    if sleeps == NULL or others == NULL:
        return Usage(0, 0, 0)
    return Usage(clock_ns(cpu_clock), atol(strchr(sleeps, ord(":")) + 1), atol(strchr(others, ord(":")) + 1))


cdef bint only_yields(Usage before) noexcept nogil:
    """Beside a busy process, such a thread is hardly ever running when the kernel looks at its timer."""
    cdef Usage now = usage_of_chosen()
    return (
        now.sleeps == before.sleeps and now.other_switches - before.other_switches >= LEAST_YIELDS
        and now.cpu_ns - before.cpu_ns < PATIENCE // 10
    )


cdef bint is_running(int thread, bint* is_ours) noexcept nogil:
    cdef char text[96]
    if not read_about(thread, b"stat", text, sizeof(text)):
        return False
    is_ours[0] = strstr(text, b"(ompi-py-") != NULL
    cdef const char* after_name = strrchr(text, ord(")"))
    return after_name != NULL and strncmp(after_name, b") R", 3) == 0


cdef void choose_this_thread() noexcept nogil:
    global chosen, chosen_id, in_library
    chosen, chosen_id = pthread_self(), syscall(SYS_gettid)
    with gil:
        in_library = <uintptr_t>address_in_library()


cdef Finding sample(const MpiCall* known, MpiCall* found) noexcept nogil:
    """Of the chosen thread, and from one other. `known` is the call that it was last found in, or NULL."""
    global expected, has_timer
    cdef uint32_t before = load_acquire(&answers)
    if stack.end == 0:
        dl_iterate_phdr(note_library, NULL)
        find_stack(chosen, &stack.start, &stack.end)
        has_timer = stack.end and create_timer(chosen, chosen_id, &cpu_clock, &timer)
    if known != NULL:
        expected = known[0]
    else:
        expected.frame = 0
        trace(found)  # The unwinder allocates when it first meets a JIT's code, which the handler must not.
    if not (has_timer and library.end and claim_signal(answer)):
        return NO_SAMPLE
    cdef Usage usage = usage_of_chosen()
    set_timer(timer, 1000)
    futex_wait(&answers, before, PATIENCE)
    set_timer(timer, 0)
    if load_acquire(&answers) == before and only_yields(usage):
        syscall(SYS_tgkill, getpid(), chosen_id, <int>SIGURG)
        futex_wait(&answers, before, PATIENCE)
    if load_acquire(&answers) == before:
        return NO_SAMPLE
    found[0] = seen
    return finding


cdef bint count_other_threads(int* count) noexcept nogil:
    """Those that are neither ours nor the chosen one. True if any of them is running."""
    cdef DIR* folder = opendir(b"/proc/self/task")
    cdef Entry* entry = NULL if folder == NULL else readdir(folder)
    cdef bint is_ours, runs, any_runs = False
    cdef int thread
    count[0] = 0
    while entry != NULL:
        thread, is_ours = atoi(entry.d_name), True
        runs = thread != 0 and thread != chosen_id and is_running(thread, &is_ours)
        count[0] += not is_ours
        any_runs |= runs and not is_ours
        entry = readdir(folder)
    if folder != NULL:
        closedir(folder)
    return any_runs


cdef const char* name_of_function(const MpiCall* call) noexcept nogil:
    """NULL if the function that was called has jumped to one without a name."""
    cdef Dl_info info
    if not dladdr(<void*>call.entry, &info) or info.dli_sname == NULL:
        return NULL
    return info.dli_sname + (strncmp(info.dli_sname, b"PMPI_", 5) == 0)


cdef const char* name_of_caller(const MpiCall* call) noexcept nogil:
    cdef Dl_info info
    if not dladdr(<void*>call.return_address, &info) or info.dli_fname == NULL:
        return b"code that was compiled at run time"
    cdef const char* slash = strrchr(info.dli_fname, ord("/"))
    return info.dli_fname if slash == NULL else slash + 1
