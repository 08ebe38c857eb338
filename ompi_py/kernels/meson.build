py.extension_module('elements', c['ompi_py.kernels.elements'], kwargs: compiled, subdir: 'ompi_py/kernels')

# The same loops for each instruction set; `elements` imports the best that the processor has.
variants = {'combine_plain': []}
if host_machine.cpu_family() == 'x86_64'
  variants += {'combine_avx2': ['-mavx2']}
endif
foreach name, flags : variants
  py.extension_module(
    name,
    c['ompi_py.kernels.' + name],
    c_args: ['-O3', '-ffp-contract=off', '-Wno-tautological-compare', flags],
    kwargs: compiled,
    subdir: 'ompi_py/kernels',
  )
endforeach
