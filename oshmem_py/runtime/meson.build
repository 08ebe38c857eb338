foreach name : ['endings', 'world']
  py.extension_module(name, c['oshmem_py.runtime.' + name], kwargs: compiled, subdir: 'oshmem_py/runtime')
endforeach
