foreach name : ['blocks']
  py.extension_module(name, c['oshmem_py.memheap.' + name], kwargs: compiled, subdir: 'oshmem_py/memheap')
endforeach
