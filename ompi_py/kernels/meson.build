py.extension_module('elements', 'elements.pyx', kwargs: compiled, subdir: 'ompi_py/kernels')

# The same loops for each instruction set; `elements` imports the best that the processor has.
variants = {'combine_plain': []}
if host_machine.cpu_family() == 'x86_64'
  variants += {'combine_avx2': ['-mavx2']}
endif
foreach name, flags : variants
  py.extension_module(
    name,
    'combine.pyx',
    c_args: ['-O3', '-ffp-contract=off', '-Wno-tautological-compare', flags],
    cython_args: ['--module-name', 'ompi_py.kernels.' + name],
    kwargs: compiled,
    subdir: 'ompi_py/kernels',
  )
endforeach
