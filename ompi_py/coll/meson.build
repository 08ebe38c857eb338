foreach name : ['coll', 'hierarchy', 'p2p', 'shm']
  py.extension_module(name, c['ompi_py.coll.' + name], kwargs: compiled, subdir: 'ompi_py/coll')
endforeach
