foreach name : ['am', 'am_deferred', 'am_target']
  py.extension_module(name, c['oshmem_py.spml.' + name], kwargs: compiled, subdir: 'oshmem_py/spml')
endforeach
