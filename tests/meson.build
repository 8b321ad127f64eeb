# The tests spend their time in the library, so they are compiled for a short build.
test_options = ['optimization=0']
cxx.has_header('doctest/doctest.h', required: true)

support = static_library(
  'support',
  files('comm/conformance.cpp', 'support/doctest.cpp', 'support/random_program.cpp', 'support/support.cpp'),
  dependencies: tiga,
  override_options: test_options,
)

programs = {
  'unit_test': files(
    'comm/local_test.cpp',
    'executors/agreement_test.cpp',
    'executors/code_cache_test.cpp',
    'executors/semantics_test.cpp',
    'executors/tiles_test.cpp',
    'ir/builder_test.cpp',
    'ir/text_test.cpp',
    'partition/locality_test.cpp',
    'partition/partition_test.cpp',
    'passes/differentiate_test.cpp',
    'passes/fuse_test.cpp',
    'runtime/frontier_test.cpp',
    'runtime/wavefront_test.cpp',
    'runtime/halo_test.cpp',
    'runtime/plan_test.cpp',
    'storage/table_reader_test.cpp',
  ),
  'gpu_test': files('cuda/gpu_test.cpp'),
  'replay_test': files('runtime/replay_test.cpp'),
  'transport_test': files('transports/transport_test.cpp'),
}

foreach name, sources : programs
  program = executable(
    name,
    [sources, 'support/main.cpp'],
    link_with: support,
    dependencies: [tiga, dependency('zlib')],
    override_options: test_options,
  )
  # pytest starts those that need a launcher or a GPU.
  if name not in ['transport_test', 'gpu_test']
    test(name, program, timeout: 3600)
  endif
endforeach

executable('heat', files('../examples/heat.cpp'), dependencies: tiga)
add_languages('c', native: false)
shared_module('unix_sockets', files('../examples/transports/unix_sockets.c'), name_prefix: '', include_directories: includes, override_options: ['c_std=gnu23'])
executable('print_programs', files('ir/print_programs.cpp'), link_with: support, dependencies: tiga)

subdir('cuda')
subdir('bench')
