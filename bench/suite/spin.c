/* Stands for a long computation in compiled code: keeps the core busy and never calls Python. */

#include <time.h>

static double now(void)
{
    struct timespec time;
    clock_gettime(CLOCK_MONOTONIC, &time);
    return (double)time.tv_sec + 1e-9 * (double)time.tv_nsec;
}

void spin(double seconds)
{
    const double end = now() + seconds;
    while (now() < end) {
    }
}
