library_sources += files(
  'clusters.cpp',
  'degree_order.cpp',
  'halo_map.cpp',
  'local_graph.cpp',
  'locality.cpp',
  'ownership.cpp',
  'partitioner.cpp',
  'quality.cpp',
  'refinement.cpp',
  'relocation.cpp',
  'spread_points.cpp',
  'vertex_set.cpp',
)

metis = cxx.find_library('metis', has_headers: 'metis.h', required: get_option('metis'))
if metis.found()
  modules += {'metis': {'sources': files('metis/metis_module.cpp'), 'dependency': metis}}
endif
