/* What mpi_stack.pyx needs of the processor, the loader and the unwinder. */

#include <dirent.h>
#include <dlfcn.h>
#include <link.h>
#include <pthread.h>
#include <signal.h>
#include <stdint.h>
#include <stdlib.h>
#include <string.h>
#include <sys/syscall.h>
#include <sys/utsname.h>
#include <time.h>
#include <ucontext.h>
#include <unistd.h>
#include <unwind.h>

#define OMPI_PY_MACHINE(context) (((const ucontext_t *)(context))->uc_mcontext)

#if defined(__x86_64__)
#define ompi_py_program_counter(context) ((uintptr_t)OMPI_PY_MACHINE(context).gregs[REG_RIP])
#define ompi_py_stack_pointer(context) ((uintptr_t)OMPI_PY_MACHINE(context).gregs[REG_RSP])
#define ompi_py_may_return_to(frame, address) (((const uintptr_t *)(frame))[-1] == (address))
#define OMPI_PY_RESULT(context) OMPI_PY_MACHINE(context).gregs[REG_RAX]
#define OMPI_PY_SYSTEM_CALL {0x0f, 0x05}
#define OMPI_PY_KEPT_REGISTERS {3, 6, 12, 13, 14, 15} /* By their DWARF numbers. */
#elif defined(__aarch64__)
#define ompi_py_program_counter(context) ((uintptr_t)OMPI_PY_MACHINE(context).pc)
#define ompi_py_stack_pointer(context) ((uintptr_t)OMPI_PY_MACHINE(context).sp)
#define ompi_py_may_return_to(frame, address) 1 /* The address has no fixed place. */
#define OMPI_PY_RESULT(context) OMPI_PY_MACHINE(context).regs[0]
#define OMPI_PY_SYSTEM_CALL {0x01, 0x00, 0x00, 0xd4}
#define OMPI_PY_KEPT_REGISTERS {19, 20, 21, 22, 23, 24, 25, 26, 27, 28}
#else
#define ompi_py_program_counter(context) ((uintptr_t)0)
#define ompi_py_stack_pointer(context) ((uintptr_t)0)
#define ompi_py_may_return_to(frame, address) 0
#define OMPI_PY_RESULT(context) 0
#define OMPI_PY_SYSTEM_CALL {0}
#define OMPI_PY_KEPT_REGISTERS {0}
#endif

#define ompi_py_unwind(visit, subject) _Unwind_Backtrace((_Unwind_Trace_Fn)(visit), subject)

static inline uint64_t ompi_py_kept_registers(struct _Unwind_Context *frame)
{
    static const int numbers[] = OMPI_PY_KEPT_REGISTERS;
    uint64_t digest = 0;
    for (size_t index = 0; index < sizeof(numbers) / sizeof(*numbers); index++)
        digest = (digest ^ _Unwind_GetGR(frame, numbers[index])) * 0x9E3779B97F4A7C15ULL;
    return digest;
}

static inline int ompi_py_ends_system_call(const void *context, int64_t *result)
{
    static const unsigned char instruction[] = OMPI_PY_SYSTEM_CALL;
    uintptr_t next = ompi_py_program_counter(context);
    if (next % 4096 < sizeof(instruction)) /* The page before may not be mapped. */
        return 0;
    if (memcmp((const char *)next - sizeof(instruction), instruction, sizeof(instruction)) != 0)
        return 0;
    *result = (int64_t)OMPI_PY_RESULT(context);
    return 1;
}

/* Whether SIGURG is ours. We take it only if nobody else has. */
static inline int ompi_py_claim_signal(void (*handler)(int, void *, void *))
{
    struct sigaction action;
    if (sigaction(SIGURG, NULL, &action) != 0)
        return 0;
    if (action.sa_handler != SIG_DFL)
        return (void *)action.sa_sigaction == (void *)handler;
    action.sa_sigaction = (void (*)(int, siginfo_t *, void *))handler;
    action.sa_flags = SA_SIGINFO | SA_RESTART;
    return sigaction(SIGURG, &action, NULL) == 0;
}

#ifndef sigev_notify_thread_id
#define sigev_notify_thread_id _sigev_un._tid
#endif

/* A timer that sends the thread SIGURG. Linux 6 fires it as the thread returns from the kernel. An older one
   may do so inside a system call, so there it runs on the thread's other clock, which counts only user time. */
static inline int ompi_py_create_timer(pthread_t thread, int id, clockid_t *clock, timer_t *timer)
{
    struct sigevent event = {.sigev_notify = SIGEV_THREAD_ID, .sigev_signo = SIGURG};
    struct utsname system;
    event.sigev_notify_thread_id = id;
    if (uname(&system) != 0 || pthread_getcpuclockid(thread, clock) != 0)
        return 0;
    return timer_create(atoi(system.release) >= 6 ? *clock : (*clock & ~3) | 1, &event, timer) == 0;
}

static inline void ompi_py_set_timer(timer_t timer, long ns)
{
    timer_settime(timer, 0, &(struct itimerspec){.it_value.tv_nsec = ns}, NULL);
}

static inline void ompi_py_find_stack(pthread_t thread, uintptr_t *bottom, uintptr_t *top)
{
    pthread_attr_t attributes;
    void *start;
    size_t size;
    if (pthread_getattr_np(thread, &attributes) != 0)
        return;
    if (pthread_attr_getstack(&attributes, &start, &size) == 0) {
        *bottom = (uintptr_t)start;
        *top = *bottom + size;
    }
    pthread_attr_destroy(&attributes);
}

static inline void ompi_py_find_code(const struct dl_phdr_info *library, uintptr_t *start, uintptr_t *end)
{
    *start = *end = 0;
    for (int index = 0; index < library->dlpi_phnum; index++) {
        const ElfW(Phdr) *segment = &library->dlpi_phdr[index];
        if (segment->p_type == PT_LOAD && segment->p_flags & PF_X) {
            *start = *start ? *start : library->dlpi_addr + segment->p_vaddr;
            *end = library->dlpi_addr + segment->p_vaddr + segment->p_memsz;
        }
    }
}
