from ompi_py.binding.communicator cimport Communicator


cdef bytes pickle_part(Communicator comm, obj)
cdef list gather_objects(Communicator comm, str name, sendobj, int root)
cdef list allgather_objects(Communicator comm, str name, sendobj)
