foreach name : ['blocks']
  py.extension_module(name, name + '.pyx', kwargs: compiled, subdir: 'oshmem_py/memheap')
endforeach
