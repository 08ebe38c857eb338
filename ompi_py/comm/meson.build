foreach name : ['buffers', 'collectives', 'communicator', 'p2p', 'patching', 'request', 'status', 'waitall']
  py.extension_module(name, name + '.pyx', kwargs: compiled, subdir: 'ompi_py/comm')
endforeach
