foreach name : ['am', 'am_deferred', 'am_target']
  py.extension_module(name, name + '.pyx', kwargs: compiled, subdir: 'oshmem_py/spml')
endforeach
