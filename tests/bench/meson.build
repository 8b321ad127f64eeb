if not (mpi.found() and fabric.found())
  subdir_done()
endif

executable(
  'halo_times',
  files('../../transports/fabric/endpoint.cpp', 'halo/halo_times.cpp', 'halo/raw_sends.cpp'),
  cpp_args: mpi_flags,
  dependencies: [tiga, mpi, fabric],
)

petsc = dependency('PETSc', method: 'pkg-config', required: false, include_type: 'system')
if petsc.found()
  shared_module(
    'petsc_scatter',
    files('halo/petsc_scatter.cpp'),
    name_prefix: '',
    cpp_args: mpi_flags,
    dependencies: [tiga, mpi, petsc],
  )
endif
