foreach name : ['aborting', 'draining', 'helper', 'lifetime', 'open_mpi', 'outcomes']
  py.extension_module(name, c['ompi_py.runtime.' + name], kwargs: compiled, subdir: 'ompi_py/runtime')
endforeach
