pybind11 = dependency('pybind11', version: '>=3.1', include_type: 'system', required: get_option('python'))
python_headers = python.dependency(include_type: 'system', required: get_option('python'))
if not (pybind11.found() and python_headers.found())
  subdir_done()
endif

package = get_option('prefix') / python.get_install_dir() / 'tiga'
python.extension_module(
  '_core',
  files(
    'bindings/arrays.cpp',
    'bindings/devices.cpp',
    'bindings/dlpack.cpp',
    'bindings/graphs.cpp',
    'bindings/jobs.cpp',
    'bindings/module.cpp',
    'bindings/pairs.cpp',
    'bindings/programs.cpp',
    'bindings/shares.cpp',
    'bindings/storage.cpp',
    'bindings/strided.cpp',
  ),
  cpp_args: version_flag,
  dependencies: [tiga, pybind11, python_headers],
  override_options: ['optimization=2'],
  install: true,
  subdir: 'tiga',
  install_rpath: '$ORIGIN' / fs.relative_to(get_option('prefix') / libdir, package),
)

install_subdir(
  'tiga',
  install_dir: python.get_install_dir(),
  exclude_directories: ['__pycache__', 'distributed/__pycache__', 'geometry/__pycache__', 'interop/__pycache__', 'native/__pycache__', 'staging/__pycache__', 'tracing/__pycache__'],
  install_tag: 'python-runtime',
)
