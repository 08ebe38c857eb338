project(
  'ompi-py',
  'c',
  version: '0.2.0',  # As in ompi_py/__init__.py.
  meson_version: '>=1.3',
  default_options: ['buildtype=release', 'optimization=2', 'c_std=gnu11'],
)

if host_machine.system() != 'linux'
  error('ompi-py needs Linux: it waits on futexes and shares memory through memfd.')
endif

py = import('python').find_installation(pure: false)
cc = meson.get_compiler('c')

checked = get_option('checked') ? 'True' : 'False'
cython_options = [
  '-3',
  '-I' + meson.project_source_root(),
  '-Xboundscheck=' + checked,
  '-Xnonecheck=' + checked,
  '-Xwraparound=False',
  '-Xcdivision=True',
  '-Xauto_pickle=False',
  '-Xfreethreading_compatible=True',  # By tools/locking.py.
  # Annotations describe the API; they must not turn into exact-type checks.
  '-Xannotation_typing=False',
  # Built-in functions, which are called fastest. Those that programs see have signatures in their docstrings.
  'ompi_py.binding.collectives:-Xbinding=False',
  'ompi_py.binding.object_:-Xbinding=False',
  'ompi_py.binding.pt2pt:-Xbinding=False',
  'oshmem_py.api:-Xbinding=False',
  'oshmem_py.api:-Xembedsignature=True',
  'oshmem_py.api:-Xembedsignature.format=clinic',
  'oshmem_py.args:-Xbinding=False',
  'oshmem_py.args:-Xembedsignature=True',
  'oshmem_py.args:-Xembedsignature.format=clinic',
]
add_project_arguments(
  '-D_GNU_SOURCE=1',
  '-DNPY_NO_DEPRECATED_API=NPY_1_7_API_VERSION',
  # Integer reductions wrap, and shared words are read through several types.
  '-fwrapv',
  '-fno-strict-aliasing',
  cc.get_supported_arguments('-fno-plt', '-Wno-unused-function'),
  # GCC would clear a request, or copy a short payload, with a `rep` instruction, which is slow to start.
  cc.get_supported_arguments('-mstringop-strategy=libcall'),
  language: 'c',
)

numpy_include = run_command(
  py, '-c', 'import numpy; print(numpy.get_include())', check: true,
).stdout().strip()
engine_dep = declare_dependency(
  include_directories: include_directories('.'),
  compile_args: ['-I' + numpy_include],
  dependencies: [
    dependency('threads'),
    cc.find_library('dl', required: false),
    cc.find_library('rt', required: false),
  ],
)

compiled = {'dependencies': engine_dep, 'install': true}

# The modules of a layer go into one library, where `ompi_py.libraries` finds them.
layers = {
  'ompi_py/binding': [
    'awaiting', 'collective_args', 'collective_calls', 'collective_request', 'collectives',
    'collectives_nonblocking', 'collectives_persistent', 'communicator', 'constructors', 'intercommunicators',
    'method', 'object_collectives', 'object_reductions', 'operators', 'persistent', 'probe', 'pt2pt',
    'pt2pt_args', 'pt2pt_objects', 'python_callbacks', 'request', 'sharing', 'sleeping', 'status',
    'vain_polls', 'wait_test', 'windows',
  ],
  'ompi_py/btl': ['fault', 'mpi', 'self', 'shm'],
  'ompi_py/channel': ['cells', 'segment'],
  'ompi_py/coll': [
    'call', 'coll', 'exchanges', 'executor', 'group', 'inquiry', 'listing', 'mismatch', 'pickles',
    'reductions', 'schedule', 'shm', 'shm_exchange', 'slices', 'trees',
  ],
  'ompi_py/compat': [
    'cpython_pickles',
    'cpython_signal', 'cpython_trace', 'glibc', 'mpi4py_abi', 'mpi4py_types', 'mpi_stack', 'mpich', 'open_mpi',
  ],
  'ompi_py/compiled': [
    'buffers', 'call', 'collectives', 'core', 'failures', 'messages', 'mpi_functions', 'pointers', 'replay',
    'requests', 'routes', 'values', 'waits',
  ],
  'ompi_py/datatype': [
    'contents', 'convertor', 'layout', 'pickling', 'pieces', 'plain_dumps', 'plain_loads', 'reporter',
    'signature', 'spec', 'staging', 'typemap', 'typemap_cache', 'unpickling', 'vector', 'views',
  ],
  'ompi_py/diagnose': ['introspect'],
  'ompi_py/instrument': ['meter', 'record', 'sites', 'sizes', 'wrapper'],
  'ompi_py/kernels': ['elements'],
  'ompi_py/pml': [
    'create', 'csum/checker', 'direct', 'matching', 'native_activity', 'notifying', 'ob1', 'overflow',
    'probing', 'progress', 'receiving', 'rendezvous', 'sending', 'wait_reasons',
  ],
  'ompi_py/runtime': [
    'abort', 'clocks', 'collector', 'coordinator', 'error_text', 'finalize', 'helper', 'orphans', 'quiesce',
    'mixing', 'reports', 'sampler', 'suspicion',
  ],
  'ompi_py/system': ['alarm', 'headroom', 'interpreter', 'libmpi', 'memory'],
  'oshmem_py/api': [
    'atomics', 'batched', 'collectives', 'locks', 'plain_collectives', 'pointers', 'rma', 'signals', 'views', 'waits',
  ],
  'oshmem_py/args': ['checks', 'columns', 'handles'],
  'oshmem_py/compiled': ['core', 'fallback'],
  'oshmem_py/memheap': ['blocks'],
  'oshmem_py/runtime': ['batches', 'finalize', 'owners', 'world'],
  'oshmem_py/scoll': ['mpi'],
  'oshmem_py/spml': ['aggregation', 'am', 'am_deferred', 'am_target'],
}

# The loops of reductions are built once for each instruction set; `elements` imports the best that will run.
instruction_sets = {'combine_plain': []}
if host_machine.cpu_family() == 'x86_64'
  instruction_sets += {'combine_avx2': ['-mavx2']}
endif

# One step translates every module.
sources = []
outputs = []
foreach layer, modules : layers
  foreach module : modules
    sources += layer / module + '.pyx'
    outputs += (layer / module).replace('/', '.') + '.c'
  endforeach
endforeach
foreach variant : instruction_sets.keys()
  sources += 'ompi_py/kernels/combine.pyx'
  outputs += f'ompi_py.kernels.@variant@.c'
endforeach
translated = custom_target(
  'Cython',
  input: sources,
  output: outputs,
  depfile: 'cython.d',
  depend_files: 'tools/locking.py',
  command: [py, files('tools/translate.py'), '@DEPFILE@', cython_options, '@INPUT@', '@OUTPUT@'],
)

# OpenSHMEM's checks are written to be inlined, but their error paths make them look too long for that.
# So do the loops of its batches, of which each common case is to have a copy.
inlining = cc.get_supported_arguments('--param=max-inline-insns-single=600')
next_output = 0
foreach layer, modules : layers
  files = []
  foreach module : modules
    files += translated[next_output]
    next_output += 1
  endforeach
  py.extension_module(
    '_' + layer.underscorify(),
    files,
    c_args: layer.startswith('oshmem_py') ? inlining : [],
    kwargs: compiled,
    subdir: layer,
  )
endforeach
foreach variant : instruction_sets.keys()
  py.extension_module(
    variant,
    translated[next_output],
    c_args: ['-O3', '-ffp-contract=off', '-Wno-tautological-compare', instruction_sets[variant]],
    kwargs: compiled,
    subdir: 'ompi_py/kernels',
  )
  next_output += 1
endforeach

# The folders are installed whole, so a traceback can show Cython source too.
foreach package : ['ompi_py', 'oshmem_py']
  install_subdir(
    package,
    install_dir: py.get_install_dir(),
    install_tag: 'python-runtime',
    exclude_files: 'ompi_py_autostart.pth',
  )
endforeach
# Python runs this line at its start. It looks at OMPI_PY_AUTOSTART.
py.install_sources('ompi_py/ompi_py_autostart.pth')
