to_libdir = fs.relative_to(
  get_option('prefix') / get_option('libdir'),
  get_option('prefix') / get_option('bindir'),
)

tiga_run = executable(
  'tiga-run',
  files(
    'commands.cpp',
    'main.cpp',
    'options.cpp',
    'progress_display.cpp',
    'report.cpp',
    'summary.cpp',
  ),
  cpp_args: ['-DCXXOPTS_NO_REGEX', '-DTIGA_VERSION="@0@"'.format(meson.project_version())],
  dependencies: [
    tiga,
    dependency('cxxopts', version: '>=3.1', include_type: 'system').partial_dependency(includes: true),
    dependency('nlohmann_json', include_type: 'system'),
  ],
  install: true,
  install_rpath: '$ORIGIN' / to_libdir,
)
