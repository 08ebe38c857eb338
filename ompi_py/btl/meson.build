foreach name : ['fault', 'mpi', 'self', 'shm']
  py.extension_module(name, c['ompi_py.btl.' + name], kwargs: compiled, subdir: 'ompi_py/btl')
endforeach
