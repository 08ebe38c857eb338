foreach name : ['mpi']
  py.extension_module(name, c['oshmem_py.scoll.' + name], kwargs: compiled, subdir: 'oshmem_py/scoll')
endforeach
