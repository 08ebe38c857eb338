foreach name : ['assembly', 'matching', 'ob1', 'probing', 'progress', 'receiving', 'rendezvous', 'sending']
  py.extension_module(name, name + '.pyx', kwargs: compiled, subdir: 'ompi_py/pml')
endforeach
