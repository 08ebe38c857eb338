foreach name : ['endings', 'world']
  py.extension_module(name, name + '.pyx', kwargs: compiled, subdir: 'oshmem_py/runtime')
endforeach
