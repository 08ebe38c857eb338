foreach name : ['libmpi', 'memory']
  py.extension_module(name, name + '.pyx', kwargs: compiled, subdir: 'ompi_py/system')
endforeach
