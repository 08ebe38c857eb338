/* The binding lock: on free-threaded Python, it is to our compiled code what the GIL is elsewhere.
 *
 * It is one of CPython's critical sections, so the interpreter releases it whenever the thread blocks or "drops the
 * GIL", and takes it again afterwards. tools/locking.py has every entry into our code take it. Checked on CPython 3.14.
 */
#pragma once
#include <Python.h>

#ifdef Py_GIL_DISABLED
#if PY_VERSION_HEX < 0x030E0000
#error "ompi-py needs a Python with a GIL, or a free-threaded one from 3.14 on"
#endif
#include <pthread.h>

#include "ompi_py/system/atomics.h"

enum { IS_FREE_THREADED = 1 };

/* A thread that finds a PyMutex taken yields 40 times before it looks again, which on a busy core is 40 time slices.
 * So we go for the mutex only when it is free, and one at a time: through a gate, at which we wait in our own way. */
typedef struct {
    PyMutex mutex;
    char gate_is_shut;
    int starving; /* While any thread is, the others stay back. */
    char rest_of_lines[120];
} BindingMutex;

/* All our libraries find the same one in the interpreter's dictionary. */
static BindingMutex **binding_mutex;

/* The world may be stopped for a fork while another thread has the gate or is handed the mutex. The old one is left to
 * the sections that the forking thread is in. */
static void renew_binding_mutex(void)
{
    BindingMutex *fresh = calloc(1, sizeof(BindingMutex));
    if (fresh)
        *binding_mutex = fresh;
}

static __attribute__((cold)) void find_binding_mutex(void)
{
    static const char name[] = "ompi_py.binding_mutex";
    static _Alignas(128) BindingMutex first;
    static BindingMutex *current = &first;
    PyObject *shared = PyInterpreterState_GetDict(PyInterpreterState_Get());
    PyObject *key = PyUnicode_FromString(name), *own = PyCapsule_New(&current, name, NULL), *found = NULL;
    int was_there = shared && key && own ? PyDict_SetDefaultRef(shared, key, own, &found) : -1;
    if (was_there < 0)
        Py_FatalError("ompi-py: no memory for its lock");
    binding_mutex = PyCapsule_GetPointer(found, name);
    if (!was_there)
        pthread_atfork(NULL, NULL, renew_binding_mutex);
    Py_DECREF(key);
    Py_DECREF(own);
    Py_DECREF(found);
}

static inline int try_gate(BindingMutex *shared, int is_starving)
{
    if (PyMutex_IsLocked(&shared->mutex) || (!is_starving && __atomic_load_n(&shared->starving, __ATOMIC_RELAXED)))
        return 0;
    if (__atomic_exchange_n(&shared->gate_is_shut, 1, __ATOMIC_ACQUIRE))
        return 0;
    if (!PyMutex_IsLocked(&shared->mutex))
        return 1;
    __atomic_store_n(&shared->gate_is_shut, 0, __ATOMIC_RELEASE);
    return 0;
}

static __attribute__((noinline)) void wait_at_gate(BindingMutex *shared, int is_attached)
{
    enum { SPINS = 100, NAP_NS = 20000, NAPS_UNTIL_STARVING = 8 };
    int naps = 0, error = errno;
    for (int spins = 0; !try_gate(shared, naps >= NAPS_UNTIL_STARVING); spins++) {
        if (spins < SPINS) {
            ompi_py_cpu_relax();
            continue;
        }
        if (++naps == NAPS_UNTIL_STARVING)
            __atomic_fetch_add(&shared->starving, 1, __ATOMIC_RELAXED);
        PyThreadState *thread = is_attached ? PyEval_SaveThread() : NULL;
        nanosleep(&(struct timespec){0, NAP_NS}, NULL);
        if (thread)
            PyEval_RestoreThread(thread);
    }
    if (naps >= NAPS_UNTIL_STARVING)
        __atomic_fetch_sub(&shared->starving, 1, __ATOMIC_RELAXED);
    errno = error;
}

static inline void pass_gate(BindingMutex *shared, int is_attached)
{
    if (!try_gate(shared, 0))
        wait_at_gate(shared, is_attached);
}

static inline void open_gate(BindingMutex *shared)
{
    if (shared)
        __atomic_store_n(&shared->gate_is_shut, 0, __ATOMIC_RELEASE); /* Pairs with the exchange in try_gate. */
}

/* CPython links a thread's sections by pointers with two flags in their low bits. */
enum { SECTION_IS_SUSPENDED = 1, SECTION_FLAGS = 3 };

static inline int is_binding_section(uintptr_t link)
{
    PyCriticalSection *section = (PyCriticalSection *)(link & ~(uintptr_t)SECTION_FLAGS);
    return section && binding_mutex && section->_cs_mutex == &(*binding_mutex)->mutex;
}

/* Before a step that takes that section back. Returns what to give `open_gate` after it. */
static inline BindingMutex *pass_gate_to_resume(uintptr_t link, int is_attached)
{
    if (!(link & SECTION_IS_SUSPENDED) || !is_binding_section(link))
        return NULL;
    pass_gate(*binding_mutex, is_attached);
    return *binding_mutex;
}

static inline void restore_thread(PyThreadState *thread)
{
    BindingMutex *passed = pass_gate_to_resume(thread->critical_section, 0);
    PyEval_RestoreThread(thread);
    open_gate(passed);
}

#define PyEval_RestoreThread restore_thread

typedef struct {
    PyCriticalSection section;
    PyMutex own; /* For a section that excludes nobody. */
    char is_needless; /* Then it has no section. */
} BindingLock;

/* Once Python is finalizing only one thread runs, and a daemon thread may have been halted with the gate. */
static inline void take_binding_lock(BindingLock *lock)
{
    if (!binding_mutex)
        find_binding_mutex();
    lock->is_needless = is_binding_section(PyThreadState_GetUnchecked()->critical_section) || Py_IsFinalizing();
    if (lock->is_needless)
        return;
    BindingMutex *shared = *binding_mutex;
    pass_gate(shared, 1);
    PyCriticalSection_BeginMutex(&lock->section, &shared->mutex);
    open_gate(shared);
}

static inline void end_binding_lock(BindingLock *lock)
{
    if (!lock->is_needless)
        PyCriticalSection_End(&lock->section);
}

/* Detaching releases all of the thread's sections, and attaching takes back only the innermost. */
static inline void suspend_binding_lock(BindingLock *lock)
{
    lock->own = (PyMutex){0};
    PyCriticalSection_BeginMutex(&lock->section, &lock->own);
    PyEval_RestoreThread(PyEval_SaveThread());
}

static inline void resume_binding_lock(BindingLock *lock)
{
    BindingMutex *passed = pass_gate_to_resume(lock->section._cs_prev, 1);
    PyCriticalSection_End(&lock->section);
    open_gate(passed);
}

static inline PyGILState_STATE ensure_with_binding_lock(BindingLock *lock)
{
    PyThreadState *thread = PyGILState_GetThisThreadState();
    BindingMutex *passed = thread ? pass_gate_to_resume(thread->critical_section, 0) : NULL;
    PyGILState_STATE state = PyGILState_Ensure();
    open_gate(passed);
    take_binding_lock(lock);
    return state;
}

static inline void release_with_binding_lock(BindingLock *lock, PyGILState_STATE state)
{
    end_binding_lock(lock);
    PyGILState_Release(state);
}

#define ROOM_FOR_BINDING_LOCK BindingLock lock_with_gil;
#define ENSURE_WITH_BINDING_LOCK() ensure_with_binding_lock(&lock_with_gil)
#define RELEASE_WITH_BINDING_LOCK(state) release_with_binding_lock(&lock_with_gil, state)

/* Each holds until the end of the enclosing block. */
#define WITH_BINDING_LOCK \
    _Static_assert(CYTHON_HEX_VERSION >= 0x03030000, "free-threaded Python needs Cython 3.3 or later"); \
    BindingLock binding_lock __attribute__((cleanup(end_binding_lock))); \
    take_binding_lock(&binding_lock)
#define WITHOUT_BINDING_LOCK \
    BindingLock suspension __attribute__((cleanup(resume_binding_lock))); \
    suspend_binding_lock(&suspension)

/* Without an owner. Otherwise an object that another thread drops is destroyed only once its maker runs Python. */
static inline void destroy_promptly(PyObject *fresh)
{
    Py_ssize_t references = Py_REFCNT(fresh);
    fresh->ob_tid = _Py_UNOWNED_TID;
    Py_SET_REFCNT(fresh, references);
}

#define try_incref PyUnstable_TryIncRef

/* Private, hence weak. Without it they run on until the process ends. */
extern void _PyEval_StopTheWorld(PyInterpreterState *interpreter) __attribute__((weak));

static inline void stop_other_threads(void)
{
    if (_PyEval_StopTheWorld)
        _PyEval_StopTheWorld(PyInterpreterState_Get());
}

#else
enum { IS_FREE_THREADED = 0 };
#define ROOM_FOR_BINDING_LOCK
#define ENSURE_WITH_BINDING_LOCK PyGILState_Ensure
#define RELEASE_WITH_BINDING_LOCK PyGILState_Release
#define WITH_BINDING_LOCK
#define WITHOUT_BINDING_LOCK
#define destroy_promptly(fresh) ((void)(fresh))
#define try_incref(object) (Py_IncRef(object), 1)
#define stop_other_threads() ((void)0)
#endif

static inline int check_signals_unlocked(void)
{
    WITHOUT_BINDING_LOCK;
    return PyErr_CheckSignals();
}

static inline PyObject *vectorcall_unlocked(PyObject *function, PyObject **args, size_t count, PyObject *names)
{
    WITHOUT_BINDING_LOCK;
    return PyObject_Vectorcall(function, args, count, names);
}

static inline PyObject *call_unlocked(PyObject *function, PyObject *argument)
{
    PyObject *args[] = {NULL, argument};
    return vectorcall_unlocked(function, args + 1, 1 | PY_VECTORCALL_ARGUMENTS_OFFSET, NULL);
}

static inline PyObject *call_unlocked_on_two(PyObject *function, PyObject *first, PyObject *second)
{
    PyObject *args[] = {NULL, first, second};
    return vectorcall_unlocked(function, args + 1, 2 | PY_VECTORCALL_ARGUMENTS_OFFSET, NULL);
}

static inline PyObject *apply_unlocked(PyObject *function, PyObject *args, PyObject *keywords)
{
    WITHOUT_BINDING_LOCK;
    return PyObject_Call(function, args, keywords == Py_None ? NULL : keywords);
}
