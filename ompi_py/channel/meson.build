foreach name : ['cells', 'segment']
  py.extension_module(name, name + '.pyx', kwargs: compiled, subdir: 'ompi_py/channel')
endforeach
