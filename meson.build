project(
  'tiga',
  'cpp',
  version: '0.1.0',
  meson_version: '>=1.13',
  default_options: ['cpp_std=c++23', 'buildtype=release', 'b_ndebug=if-release', 'warning_level=3'],
)

cxx = meson.get_compiler('cpp')
if cxx.get_id() == 'gcc' and cxx.version().version_compare('<16')
  error('Tiga needs GCC 16 or later, but the compiler is GCC', cxx.version() + '. CXX names another.')
endif
add_project_arguments(
  cxx.get_supported_arguments(
    '-Wshadow',
    '-ffp-contract=off', # the reference executor must round as the generated code does
    '-fno-semantic-interposition',
    '-msse4.2', # with popcnt; generated code uses all that the host has
  ),
  language: 'cpp',
)

fmt = dependency('fmt', include_type: 'system')
threads = dependency('threads')
llvm = dependency(
  'llvm',
  version: '>=22',
  method: 'config-tool',
  modules: ['orcjit', 'native', 'passes'],
  static: true,
  include_type: 'system',
)
# SLEEF is loaded when a kernel first needs it, so only its name is built in.
sleef = dependency('sleef')
sleef_library = 'libsleef.so.' + sleef.version().split('.')[0]

# LLVM's library folder can hold a libgomp.so that is really its own OpenMP runtime. The compiler's
# comes first, since other libraries in a process share their threads only through that one.
fs = import('fs')
own_openmp = []
if cxx.get_id() == 'gcc'
  libgomp = run_command(cxx.cmd_array(), '-print-file-name=libgomp.so', check: true).stdout().strip()
  own_openmp = declare_dependency(link_args: '-L' + fs.parent(libgomp))
endif

# A wheel has the library, its modules and tiga-run inside the package, and no headers.
wheel = get_option('wheel')
python = import('python').find_installation(pure: false, required: get_option('python'))
libdir = wheel ? python.get_install_dir() / 'tiga' : get_option('libdir')
bindir = wheel ? libdir : get_option('bindir')
version_flag = '-DTIGA_VERSION="@0@"'.format(meson.project_version())

includes = include_directories('include', 'src', '.')

library_sources = []
modules = {}
subdir('src')
subdir('partition')
subdir('transports')
subdir('storage')

base_dependencies = [
  threads,
  dependency('dl'),
  dependency('openmp'),
  dependency('libxxhash'),
  dependency('zlib'),
  dependency('liblzma'),
  dependency('libzstd'),
  cxx.find_library('bz2', has_headers: 'bzlib.h'),
]

exports = files('src/api/exports.map')[0]
libtiga = shared_library(
  'tiga',
  library_sources,
  include_directories: includes,
  cpp_args: '-DTIGA_SLEEF_LIBRARY="@0@"'.format(sleef_library),
  dependencies: [own_openmp, fmt, llvm, base_dependencies],
  link_args: [
    '-Wl,--version-script=' + meson.project_source_root() / 'src/api/exports.map',
    '-Wl,--exclude-libs,ALL',
    '-Wl,--gc-sections',
    '-Wl,-z,nodelete',
  ],
  link_depends: exports,
  kwargs: wheel ? {} : {'soversion': 0},
  install: true,
  install_dir: libdir,
)
tiga = declare_dependency(link_with: libtiga, include_directories: includes, dependencies: [fmt, threads])

# Modules lie beside the library, which loads each on first use.
foreach name, module : modules
  shared_module(
    'tiga-' + name,
    module['sources'],
    name_prefix: '',
    cpp_args: module.get('cpp_args', []),
    dependencies: [tiga, module['dependency']],
    install: true,
    install_dir: libdir,
    install_rpath: '$ORIGIN',
  )
endforeach

subdir('launch')

if python.found()
  subdir('python')
endif

if not wheel
  install_subdir('include/tiga', install_dir: get_option('includedir'))
  import('pkgconfig').generate(
    name: 'tiga',
    description: 'Compiled, distributed graph computation',
    libraries: ['-L${libdir}', '-Wl,-rpath,${libdir}', '-ltiga'],
  )
endif

if get_option('tests').allowed()
  subdir('tests')
endif
if get_option('tests').allowed() or get_option('fuzz')
  subdir('tests/fuzz')
endif
