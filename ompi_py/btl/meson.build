foreach name : ['mpi', 'self', 'shm']
  py.extension_module(name, name + '.pyx', kwargs: compiled, subdir: 'ompi_py/btl')
endforeach
