foreach name : ['atomics', 'checks', 'collectives', 'rma', 'waits']
  py.extension_module(name, name + '.pyx', kwargs: compiled, subdir: 'oshmem_py/api')
endforeach
