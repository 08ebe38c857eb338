/* A thread that Python knows nothing of. It runs for some seconds, then sets a word. */

#include <pthread.h>
#include <time.h>

static void *work(void *word) {
    for (time_t end = time(0) + 3; time(0) < end;);
    *(long *)word = 1;
    return NULL;
}

void start(long *word) {
    pthread_t thread;
    pthread_create(&thread, 0, work, word);
}
