
# The checks are written to be inlined, but their error paths make them look too long for that.
inlining = cc.get_supported_arguments('--param=max-inline-insns-single=600')

foreach name : [
  'atomics', 'checks', 'collectives', 'core', 'fallback', 'handles', 'locks', 'pointers', 'rma',
  'scattering', 'signals', 'waits',
]
  py.extension_module(
    name, c['oshmem_py.api.' + name], c_args: inlining, kwargs: compiled, subdir: 'oshmem_py/api',
  )
endforeach
