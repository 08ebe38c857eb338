# Built-in functions, which the interpreter calls fastest, with their signatures in their docstrings.
builtins = ['-Xbinding=False', '-Xembedsignature=True', '-Xembedsignature.format=clinic']

foreach name : ['atomics', 'checks', 'collectives', 'handles', 'locks', 'rma', 'signals', 'waits']
  py.extension_module(name, name + '.pyx', cython_args: builtins, kwargs: compiled, subdir: 'oshmem_py/api')
endforeach
