/* Put ahead of the channel's code, this gives each thread a store buffer for the shared segment.

ThreadSanitizer finds a missing acquire or release, but it knows nothing of fences, and its own locked
instructions hide a missing one. So here an atomic store is held back until its thread's next fence or
read-modify-write, or until some loads later, as a processor may hold it. */
#include <Python.h> /* Its own atomics stay as they are. */
#include <stdint.h>

enum { FAITHFUL, WITHOUT_ORDERING, WITHOUT_FENCES };

extern int weak_fault; /* To show that the check can fail. */
extern char *weak_start, *weak_end;

int weak_hold(void *word, size_t size, uint32_t value, int order);
int weak_find(const void *word, uint32_t *value);
void weak_drain(void);
void weak_seed(uint32_t seed);
uint32_t weak_random(uint32_t limit);

#ifndef WEAK_MEMORY_ITSELF
#define __atomic_store_n(word, value, order)                                    \
    ({                                                                          \
        __auto_type weak_word = (word);                                         \
        __auto_type weak_value = (value);                                       \
        if (!weak_hold(weak_word, sizeof *weak_word, (uintptr_t)weak_value, order)) \
            __atomic_store_n(weak_word, weak_value, order);                     \
    })
#define __atomic_load_n(word, order)                                            \
    ({                                                                          \
        __auto_type weak_source = (word);                                       \
        uint32_t weak_own;                                                      \
        weak_find(weak_source, &weak_own)                                       \
            ? (__typeof__(__atomic_load_n(weak_source, order)))(uintptr_t)weak_own \
        : weak_fault == WITHOUT_ORDERING ? __atomic_load_n(weak_source, __ATOMIC_RELAXED) \
                                         : __atomic_load_n(weak_source, order); \
    })
#define __atomic_thread_fence(order) \
    ((order) == __ATOMIC_SEQ_CST && weak_fault != WITHOUT_FENCES ? weak_drain() : (void)0, __atomic_thread_fence(order))
#define __atomic_exchange_n(...) (weak_drain(), __atomic_exchange_n(__VA_ARGS__))
#define __atomic_fetch_add(...) (weak_drain(), __atomic_fetch_add(__VA_ARGS__))
#define __atomic_fetch_or(...) (weak_drain(), __atomic_fetch_or(__VA_ARGS__))
#define __sync_val_compare_and_swap(...) (weak_drain(), __sync_val_compare_and_swap(__VA_ARGS__))
#endif
