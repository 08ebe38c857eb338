project(
  'ompi-py',
  'c',
  version: run_command(
    'sed', '-n', 's/^__version__ = "\\(.*\\)"/\\1/p', 'ompi_py/__init__.py', check: true,
  ).stdout().strip(),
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
  # Annotations describe the API; they must not turn into exact-type checks.
  '-Xannotation_typing=False',
  # Built-in functions, which the interpreter calls fastest, with their signatures in their docstrings.
  'oshmem_py.api:-Xbinding=False',
  'oshmem_py.api:-Xembedsignature=True',
  'oshmem_py.api:-Xembedsignature.format=clinic',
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

# One step translates every module.
sources = []
modules = []
foreach path : run_command('find', 'ompi_py', 'oshmem_py', '-name', '*.pyx', check: true).stdout().split()
  module = path.replace('.pyx', '').replace('/', '.')
  foreach variant : module == 'ompi_py.kernels.combine' ? ['_plain', '_avx2'] : ['']
    sources += path
    modules += module + variant
  endforeach
endforeach
outputs = []
foreach module : modules
  outputs += module + '.c'
endforeach
translated = custom_target(
  'Cython',
  input: sources,
  output: outputs,
  depfile: 'cython.d',
  command: [py, files('tools/translate.py'), '@DEPFILE@', cython_options, '@INPUT@', '@OUTPUT@'],
)

# The loops of reductions are built once for each instruction set; `elements` imports the best that will run.
instruction_sets = {'combine_plain': []}
if host_machine.cpu_family() == 'x86_64'
  instruction_sets += {'combine_avx2': ['-mavx2']}
endif

# Every other module goes into the one library of its folder, where `ompi_py.libraries` finds it.
folders = {}
foreach index : range(modules.length())
  parts = modules[index].split('.')
  folder = parts[0] / parts[1]
  if not parts[2].startswith('combine_')
    folders += {folder: folders.get(folder, []) + [translated[index]]}
  elif parts[2] in instruction_sets
    py.extension_module(
      parts[2],
      translated[index],
      c_args: ['-O3', '-ffp-contract=off', '-Wno-tautological-compare', instruction_sets[parts[2]]],
      kwargs: compiled,
      subdir: folder,
    )
  endif
endforeach
# OpenSHMEM's checks are written to be inlined, but their error paths make them look too long for that.
inlining = cc.get_supported_arguments('--param=max-inline-insns-single=600')
foreach folder, files : folders
  py.extension_module(
    '_' + folder.underscorify(),
    files,
    c_args: folder == 'oshmem_py/api' ? inlining : [],
    kwargs: compiled,
    subdir: folder,
  )
endforeach

# The folders are installed whole, so a traceback can show Cython source too.
foreach package : ['ompi_py', 'oshmem_py']
  install_subdir(package, install_dir: py.get_install_dir(), install_tag: 'python-runtime')
endforeach
