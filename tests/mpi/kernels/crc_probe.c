/* crc_probe KERNEL ALIGNMENTS SEED < DATA
 *
 * Prints the kernel's sum, continued from SEED, of each prefix of DATA. It fails unless every placing of source
 * and target gives that sum and an exact copy, and touches nothing else. With no arguments it lists the kernels.
 */
#include <stdio.h>
#include <stdlib.h>
#include <sys/mman.h>

#include "ompi_py/kernels/crc32c.h"

enum { ROOM = 1 << 16, GUARD = 64, FILLER = 0xA5, MOST_FOR_EVERY_PAIR = 260 };

static char data[ROOM / 2], fence[GUARD];
static ompi_py_crc_function kernel;
static uint32_t seed;

/* Any access just before it or just after it is fatal. */
static char *walled_room(void)
{
    char *memory = mmap(NULL, 3 * ROOM, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    if (memory == MAP_FAILED || mprotect(memory + ROOM, ROOM, PROT_READ | PROT_WRITE))
        abort();
    return memory + ROOM;
}

static void require(int holds, const char *claim, const char *target, const char *source, size_t size)
{
    if (!holds) {
        fprintf(stderr, "%s: not so for %zu bytes from %p to %p\n", claim, size, source, target);
        exit(1);
    }
}

static void try_copy(uint32_t sum, char *target, const char *source, size_t size, size_t guard)
{
    memset(target - guard, FILLER, size + 2 * guard);
    require(kernel(seed, target, source, size) == sum, "the sum is the same", target, source, size);
    require(!memcmp(target, data, size), "the copy is exact", target, source, size);
    require(
        !memcmp(target - guard, fence, guard) && !memcmp(target + size, fence, guard),
        "the bytes around the target are untouched", target, source, size);
}

static uint32_t try_size(char *sources, char *targets, size_t size, size_t alignments)
{
    uint32_t sum = kernel(seed, NULL, memcpy(sources, data, size), size);
    try_copy(sum, targets, sources, size, 0);
    char *last = memcpy(sources + ROOM - size, data, size);
    require(kernel(seed, NULL, last, size) == sum, "the sum is the same", NULL, last, size);
    try_copy(sum, targets + ROOM - size, last, size, 0);

    /* Longer sizes meet every alignment on each side, in pairs that change from one size to the next. */
    size_t pairs = size <= MOST_FOR_EVERY_PAIR ? alignments : 1;
    for (size_t offset = 0; offset < alignments; offset++) {
        char *source = memcpy(sources + offset, data, size);
        require(kernel(seed, NULL, source, size) == sum, "the sum is the same", NULL, source, size);
        for (size_t pair = 0; pair < pairs; pair++)
            try_copy(sum, targets + GUARD + (offset + pair + size + size / 64) % alignments, source, size, GUARD);
        require(!memcmp(source, data, size), "the source is untouched", NULL, source, size);
    }
    return sum;
}

int main(int count, char **arguments)
{
    for (const ompi_py_crc_kernel *entry = ompi_py_crc_kernels(); entry->name; entry++) {
        if (count == 1)
            puts(entry->name);
        else if (!strcmp(entry->name, arguments[1]))
            kernel = entry->run;
    }
    if (count != 4 || !kernel)
        return count != 1;
    seed = strtoul(arguments[3], NULL, 10);
    memset(fence, FILLER, GUARD);
    char *sources = walled_room(), *targets = walled_room();
    size_t longest = fread(data, 1, sizeof data, stdin);
    for (size_t size = 0; size <= longest; size++)
        printf("%u\n", try_size(sources, targets, size, atoi(arguments[2])));
    return 0;
}
