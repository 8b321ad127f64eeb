library_sources += files(
  'array_type.cpp',
  'checked_file.cpp',
  'draft.cpp',
  'edge_sorter.cpp',
  'manifest.cpp',
  'prepared_layout.cpp',
  'snapshot.cpp',
  'store.cpp',
  'stored_graph.cpp',
)
