"""spml am from PE 0 to PE 1 without the origin's checks: the caller makes up the key and the offset."""

from libc.stdint cimport uint32_t, uint64_t, uintptr_t

from ompi_py.system.caller cimport Caller, Outcome, python_caller, retake_gil
from oshmem_py.atomic.cpu cimport ADD
from oshmem_py.memheap.blocks cimport Place, Region
from oshmem_py.runtime.world cimport World, running
from oshmem_py.spml cimport aggregation, am, am_atomics, am_deferred
from oshmem_py.spml.am_protocol cimport STRIDED_GET, STRIDED_PUT, Header, header_for, pattern_of
from oshmem_py.spml.rows cimport ADD_AT, Batch


cdef enum:
    TARGET = 1


def key_of(Region region not None):
    return region.keys[TARGET]


cdef class Access:
    cdef World world
    cdef Caller caller
    cdef uint32_t keys[TARGET + 1]
    cdef Place place

    def __cinit__(self, uint32_t key, uint64_t offset):
        self.world = running("Access")
        self.caller = python_caller()
        self.keys[TARGET] = key
        self.place = Place(<char*><uintptr_t>offset, NULL, 0, &self.keys[0])

    cdef check(self, str call, Outcome outcome):
        retake_gil(&self.caller)
        self.world.check(call, outcome, None)

    def put(self, bytes data):
        cdef size_t size = len(data)
        self.check("put", am.put(self.world.am_state, &self.caller, TARGET, &self.place, data, size))

    def get(self, bytearray into, size_t size):
        """`size` may be more than `into` holds, for a request that has to be refused."""
        self.check("get", am.get(self.world.am_state, &self.caller, TARGET, into, &self.place, size))

    def small_put(self, bytes data):
        cdef size_t size = len(data)
        outcome = aggregation.put(self.world.am_state, &self.caller, TARGET, &self.place, data, size, NULL)
        self.check("put", outcome)

    def small_get(self, bytearray into):
        cdef size_t size = len(into)
        outcome = aggregation.get_nbi(self.world.am_state, &self.caller, TARGET, into, &self.place, size)
        self.check("get_nbi", outcome)

    def put_runs(self, bytes data, uint32_t run, uint32_t stride):
        cdef size_t size = len(data)
        cdef Header header = header_for(&self.place, TARGET, size, pattern_of(run, stride))
        outcome = am.send_active(self.world.am_state, &self.caller, TARGET, STRIDED_PUT, &header, data, size)
        self.check("iput", outcome)

    def get_runs(self, bytearray into, uint32_t run, uint32_t stride):
        cdef size_t size = len(into)
        cdef Header header = header_for(&self.place, TARGET, size, pattern_of(run, stride))
        outcome = am.ask(self.world.am_state, &self.caller, TARGET, STRIDED_GET, &header, into, size)
        self.check("iget", outcome)

    def add_at(self, size_t extent, size_t width, offsets, uint64_t value):
        """The offsets are in bytes."""
        cdef uint64_t message[8]
        cdef Batch* batch = <Batch*>message
        batch.length, batch.unit, batch.item_size = extent - width + 1, 1, width
        batch.op, batch.element, batch.index_size, batch.is_uniform, batch.fetches = ADD_AT, 0, 8, True, False
        (<uint64_t*>batch.value)[0] = value
        for index, offset in enumerate(offsets):
            (<uint64_t*>(batch + 1))[index] = offset
        cdef size_t count = len(offsets)
        outcome = am_deferred.send_batch(
            self.world.am_state, &self.caller, TARGET, &self.place, <char*>message, count, NULL, NULL
        )
        self.check("atomic_add_at", outcome)

    def add(self, size_t width, uint64_t value, bint fetches):
        cdef uint64_t old = 0
        cdef Outcome outcome = am_atomics.request(
            self.world.am_state, &self.caller, TARGET, ADD, &self.place, width, value, 0,
            &old if fetches else NULL
        )
        self.check("add", outcome)
        return old
