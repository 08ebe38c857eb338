foreach name : ['helper', 'lifetime', 'outcomes']
  py.extension_module(name, name + '.pyx', kwargs: compiled, subdir: 'ompi_py/runtime')
endforeach
