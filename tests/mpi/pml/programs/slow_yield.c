/* Preloaded, it makes each yield of one thread last as long as a busy process's time slice. */
#include <sys/syscall.h>
#include <unistd.h>

static __thread int is_counting, yields;

int count_yields(void) {
    is_counting = 1;
    return yields;
}

int sched_yield(void) {
    if (!is_counting)
        return syscall(SYS_sched_yield);
    yields++;
    return usleep(8000);
}
