to_libdir = fs.relative_to(get_option('prefix') / libdir, get_option('prefix') / bindir)

tiga_run = executable(
  'tiga-run',
  files(
    'check.cpp',
    'commands.cpp',
    'computations.cpp',
    'main.cpp',
    'options.cpp',
    'progress_display.cpp',
    'report.cpp',
    'run_job.cpp',
    'signals.cpp',
    'split_report.cpp',
    'summary.cpp',
  ),
  cpp_args: ['-DCXXOPTS_NO_REGEX', version_flag],
  dependencies: [
    tiga,
    dependency('cxxopts', version: '>=3.1', include_type: 'system').partial_dependency(includes: true),
    dependency('nlohmann_json', include_type: 'system'),
  ],
  install: true,
  install_dir: bindir,
  install_rpath: '$ORIGIN' / to_libdir,
)
