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

enum { IS_FREE_THREADED = 1 };

/* All our libraries find the same one in the interpreter's dictionary. */
static PyMutex **binding_mutex;

/* A mutex may be handed to a waiting thread just as the world is stopped for a fork, which that thread does not
 * survive. The old one is left to the sections that the forking thread is in. */
static void renew_binding_mutex(void)
{
    PyMutex *fresh = calloc(1, sizeof(PyMutex));
    if (fresh)
        *binding_mutex = fresh;
}

static __attribute__((cold)) void find_binding_mutex(void)
{
    static const char name[] = "ompi_py.binding_mutex";
    static _Alignas(128) PyMutex first[128]; /* Alone in its cache lines. */
    static PyMutex *current = first;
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

typedef struct {
    PyCriticalSection section;
    PyMutex own; /* For a section that excludes nobody. */
} BindingLock;

/* Once Python is finalizing only one thread runs, and a daemon thread may have been halted with the mutex. */
static inline void take_binding_lock(BindingLock *lock)
{
    if (!binding_mutex)
        find_binding_mutex();
    lock->own = (PyMutex){0};
    PyCriticalSection_BeginMutex(&lock->section, Py_IsFinalizing() ? &lock->own : *binding_mutex);
}

static inline void end_binding_lock(BindingLock *lock)
{
    PyCriticalSection_End(&lock->section);
}

/* Detaching releases all of the thread's sections, and attaching takes back only the innermost. */
static inline void suspend_binding_lock(BindingLock *lock)
{
    lock->own = (PyMutex){0};
    PyCriticalSection_BeginMutex(&lock->section, &lock->own);
    PyEval_RestoreThread(PyEval_SaveThread());
}

static inline PyGILState_STATE ensure_with_binding_lock(BindingLock *lock)
{
    PyGILState_STATE state = PyGILState_Ensure();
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
    BindingLock binding_lock __attribute__((cleanup(end_binding_lock))); \
    take_binding_lock(&binding_lock)
#define WITHOUT_BINDING_LOCK \
    BindingLock suspension __attribute__((cleanup(end_binding_lock))); \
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
