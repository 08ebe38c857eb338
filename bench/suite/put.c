/* The loop of oshm_put_compiled in C, for another library's oshcc and oshrun. Usage: put SIZE[,SIZE...] */
#include <shmem.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>

#define GOAL_SECONDS 0.15

static double seconds_for(char *target, const char *source, size_t size, long iterations)
{
    struct timespec start, end;
    clock_gettime(CLOCK_MONOTONIC, &start);
    for (long i = 0; i < iterations; i++) {
        shmem_putmem(target, source, size, 1);
        shmem_quiet();
    }
    clock_gettime(CLOCK_MONOTONIC, &end);
    return (end.tv_sec - start.tv_sec) + (end.tv_nsec - start.tv_nsec) / 1e9;
}

/* As in timing.py, only a run that was planned from an earlier one counts. */
static double microseconds_each(char *target, const char *source, size_t size)
{
    long iterations = 1;
    double seconds;
    seconds_for(target, source, size, 4);
    while ((seconds = seconds_for(target, source, size, iterations)) < GOAL_SECONDS / 10)
        iterations *= 4;
    iterations = iterations * GOAL_SECONDS / seconds + 1;
    return seconds_for(target, source, size, iterations) * 1e6 / iterations;
}

int main(int argc, char **argv)
{
    shmem_init();
    int me = shmem_my_pe();
    if (argc != 2 || shmem_n_pes() < 2) {
        fprintf(stderr, "usage: oshrun -n 2 %s SIZE[,SIZE...]\n", argv[0]);
        shmem_global_exit(2);
    }
    if (me == 0)
        printf("{\"benchmark\": \"oshm_put_compiled\", \"ranks\": %d, \"results\": [", shmem_n_pes());
    for (char *word = strtok(argv[1], ","); word; word = strtok(NULL, ",")) {
        size_t size = strtoul(word, NULL, 10);
        char *target = shmem_calloc(size, 1), *source = malloc(size);
        if (!target || !source)
            shmem_global_exit(1);
        for (size_t i = 0; i < size; i++)
            source[i] = 1 + i % 251;
        if (me == 0) {
            double us = microseconds_each(target, source, size);
            printf("%s{\"case\": %zu, \"us\": %g}", word == argv[1] ? "" : ", ", size, us);
        }
        shmem_barrier_all();
        if (me == 1 && memcmp(target, source, size)) {
            fprintf(stderr, "the target of the put is wrong\n");
            shmem_global_exit(1);
        }
        shmem_free(target);
        free(source);
    }
    if (me == 0)
        printf("]}\n");
    fflush(stdout);
    shmem_finalize();
    return 0;
}
