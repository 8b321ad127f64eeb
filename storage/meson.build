library_sources += files(
  'array_file.cpp',
  'checkpoint_file.cpp',
  'decompress.cpp',
  'dimacs_file.cpp',
  'edge_columns.cpp',
  'edge_list_file.cpp',
  'field_file.cpp',
  'generators.cpp',
  'graph_source.cpp',
  'hdf5_graph.cpp',
  'hdf5_layout.cpp',
  'job_text.cpp',
  'line_scanner.cpp',
  'matrix_market.cpp',
  'metis_file.cpp',
  'npy.cpp',
  'result_file.cpp',
  'shared_file.cpp',
  'table_head.cpp',
  'table_reader.cpp',
  'text_source.cpp',
  'vertex_names.cpp',
)
subdir('store')

hdf5 = dependency('hdf5-serial', 'hdf5', required: get_option('hdf5'), include_type: 'system')
if hdf5.found()
  modules += {'hdf5': {'sources': files('hdf5/hdf5_module.cpp'), 'dependency': hdf5}}
endif
