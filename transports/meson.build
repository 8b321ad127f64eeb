library_sources += files('local/local_transport.cpp')

# The compiler wrapper on PATH, or the one that MPICXX names, says which MPI the site uses.
mpi = dependency('mpi', language: 'cpp', required: get_option('mpi'), include_type: 'system')
if mpi.found()
  modules += {
    'mpi': {
      'sources': files('mpi/mpi_transport.cpp'),
      'dependency': mpi,
      'cpp_args': ['-DOMPI_SKIP_MPICXX', '-DMPICH_SKIP_MPICXX'],
    },
  }
endif
