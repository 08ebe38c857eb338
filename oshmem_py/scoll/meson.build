foreach name : ['mpi']
  py.extension_module(name, name + '.pyx', kwargs: compiled, subdir: 'oshmem_py/scoll')
endforeach
