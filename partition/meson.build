library_sources += files(
  'degree_order.cpp',
  'halo_map.cpp',
  'local_graph.cpp',
  'ownership.cpp',
  'partitioner.cpp',
  'vertex_set.cpp',
)
