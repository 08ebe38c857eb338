foreach name : ['coll', 'hierarchy', 'p2p', 'shm']
  py.extension_module(name, name + '.pyx', kwargs: compiled, subdir: 'ompi_py/coll')
endforeach
