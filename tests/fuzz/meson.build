harness = files('stand_ins.cpp', 'targets.cpp')

if not get_option('fuzz')
  # So that it keeps compiling, and clang-tidy sees it.
  static_library('harness', harness, dependencies: tiga, override_options: ['optimization=0'])
  subdir_done()
endif

# The parsers are instrumented. What they stand on is compiled as quickly as can be.
prefixes = {
  'parsers': ['storage/', 'src/ir/ir.', 'src/ir/parser.', 'src/ir/printer.', 'src/ir/type_rules.', 'src/ir/verifier.'],
  'beneath': ['partition/', 'src/base/', 'src/comm/', 'src/device/', 'src/graph/', 'src/ir/', 'transports/local/'],
}
parsers = []
beneath = []
foreach source : library_sources
  path = fs.relative_to(source, meson.project_source_root())
  foreach prefix : prefixes['parsers'] + prefixes['beneath']
    if not path.startswith(prefix)
      continue
    elif prefix in prefixes['parsers']
      parsers += source
    else
      beneath += source
    endif
    break
  endforeach
endforeach

sanitizers = ['-fsanitize=fuzzer,address,undefined', '-fno-sanitize-recover=all']
executable(
  'fuzz',
  [harness, parsers],
  include_directories: includes,
  cpp_args: [sanitizers, '-gline-tables-only', '-D_GLIBCXX_ASSERTIONS'],
  link_args: [sanitizers, '-Wl,--allow-multiple-definition'], # for stand_ins.cpp
  link_with: static_library(
    'beneath',
    beneath,
    include_directories: includes,
    dependencies: [fmt, base_dependencies],
    override_options: ['optimization=0'],
  ),
  dependencies: [fmt, base_dependencies],
  override_options: ['optimization=1'],
)
