foreach name : [
  'buffers',
  'calls',
  'collectives',
  'communicator',
  'families',
  'object_collectives',
  'objects',
  'p2p',
  'patching',
  'persistent',
  'pickling',
  'plain_pickles',
  'probes',
  'request',
  'sides',
  'staging',
  'status',
]
  py.extension_module(name, c['ompi_py.comm.' + name], kwargs: compiled, subdir: 'ompi_py/comm')
endforeach
