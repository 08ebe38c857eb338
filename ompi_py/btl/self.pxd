from ompi_py.btl.btl cimport Btl, Sink
from ompi_py.channel.layout cimport Mailbox
from ompi_py.system.memory cimport Allocator


cdef Btl* open_self(Sink* sink, Allocator* allocator, Mailbox* mailbox) noexcept nogil
