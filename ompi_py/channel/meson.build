foreach name : ['cells', 'segment']
  py.extension_module(name, c['ompi_py.channel.' + name], kwargs: compiled, subdir: 'ompi_py/channel')
endforeach
