# Built-in functions, which the interpreter calls fastest, with their signatures in their docstrings.
builtins = ['-Xbinding=False', '-Xembedsignature=True', '-Xembedsignature.format=clinic']

# The checks are written to be inlined, but their error paths make them look too long for that.
inlining = cc.get_supported_arguments('--param=max-inline-insns-single=600')

foreach name : ['atomics', 'checks', 'collectives', 'handles', 'locks', 'rma', 'signals', 'waits']
  py.extension_module(
    name, name + '.pyx', cython_args: builtins, c_args: inlining, kwargs: compiled, subdir: 'oshmem_py/api',
  )
endforeach
