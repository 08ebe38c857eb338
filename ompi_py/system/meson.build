foreach name : ['libmpi', 'memory']
  py.extension_module(name, c['ompi_py.system.' + name], kwargs: compiled, subdir: 'ompi_py/system')
endforeach
