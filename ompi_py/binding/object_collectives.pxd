from ompi_py.binding.communicator cimport Communicator
from ompi_py.datatype.vector cimport Vector


cdef Vector pickle_of(obj, int count)
cdef Vector pickle_part(Communicator comm, obj, int count)
cdef Vector room_for(int count)
cdef Vector room_for_root(int root)
cdef list gather_objects(Communicator comm, str name, sendobj, int root)
cdef list allgather_objects(Communicator comm, str name, sendobj)
