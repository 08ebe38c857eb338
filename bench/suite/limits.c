/* The loops of limits.py that need no MPI. */

#include <stdatomic.h>
#include <stdint.h>
#include <string.h>

/* Ranks 0 and 1 count up in turn. Each store pairs with the other rank's load. */
void bounce(_Atomic int64_t *word, long rank, long iterations)
{
    for (int64_t turn = rank; turn < 2 * iterations; turn += 2) {
        while (atomic_load_explicit(word, memory_order_acquire) != turn) {
        }
        atomic_store_explicit(word, turn + 1, memory_order_release);
    }
}

/* The sources lie a cache line apart, as payload.py lays them out. */
void copy_window(char *inbox, const char *source, long slots, long size, long iterations)
{
    while (iterations--)
        for (long slot = 0; slot < slots; slot++) {
            memcpy(inbox + slot * size, source + 64 * slot, size);
            __asm__ volatile("" ::: "memory"); /* or the compiler may keep only the last round */
        }
}
