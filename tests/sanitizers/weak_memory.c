/* The store buffers of weak_memory.h, in a library of their own since several modules share them. */
#define WEAK_MEMORY_ITSELF
#include "weak_memory.h"

#include <sched.h>

enum { MOST_HELD = 8, MOST_LOADS_AHEAD = 12 };

int weak_fault;
char *weak_start, *weak_end;

static __thread struct {
    uint32_t *word, value;
    int order;
} held[MOST_HELD];
static __thread int held_count, loads_left;
static __thread uint64_t state;

void weak_seed(uint32_t seed)
{
    state = seed;
}

uint32_t weak_random(uint32_t limit)
{
    state = state * 6364136223846793005u + 1442695040888963407u;
    return (state >> 33) % limit;
}

void weak_drain(void)
{
    if (held_count && weak_random(4) == 0)
        sched_yield(); /* Lets the peers run while the stores cannot be seen, even on one core. */
    for (int index = 0; index < held_count; index++) {
        if (held[index].order == __ATOMIC_RELAXED)
            __atomic_store_n(held[index].word, held[index].value, __ATOMIC_RELAXED);
        else
            __atomic_store_n(held[index].word, held[index].value, __ATOMIC_RELEASE);
    }
    held_count = 0;
}

int weak_hold(void *word, size_t size, uint32_t value, int order)
{
    if ((char *)word < weak_start || (char *)word >= weak_end)
        return 0;
    if (held_count == MOST_HELD || size != sizeof value)
        weak_drain();
    if (size != sizeof value)
        return 0;
    held[held_count++] = (__typeof__(held[0])){word, value, order};
    loads_left = weak_random(MOST_LOADS_AHEAD);
    return 1;
}

int weak_find(const void *word, uint32_t *value)
{
    if (held_count && loads_left-- == 0)
        weak_drain();
    for (int index = held_count - 1; index >= 0; index--) {
        if (held[index].word == word) {
            *value = held[index].value;
            return 1;
        }
    }
    return 0;
}
