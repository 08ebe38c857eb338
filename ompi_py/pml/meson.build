foreach name : [
  'assembly',
  'csum',
  'inquiry',
  'matching',
  'ob1',
  'probing',
  'progress',
  'receiving',
  'rendezvous',
  'sending',
]
  py.extension_module(name, c['ompi_py.pml.' + name], kwargs: compiled, subdir: 'ompi_py/pml')
endforeach
