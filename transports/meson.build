library_sources += files('local/local_transport.cpp', 'plugin/plugin_transport.cpp')

# The compiler wrapper on PATH, or the one that MPICXX names, says which MPI the site uses.
mpi = dependency('mpi', language: 'cpp', required: get_option('mpi'), include_type: 'system')
mpi_flags = ['-DOMPI_SKIP_MPICXX', '-DMPICH_SKIP_MPICXX']
if mpi.found()
  modules += {
    'mpi': {
      'sources': files('mpi/mpi_process.cpp', 'mpi/mpi_transport.cpp'),
      'dependency': mpi,
      'cpp_args': mpi_flags,
    },
  }
endif

sodium = dependency('libsodium', required: get_option('tcp'), include_type: 'system')
if sodium.found() and cxx.has_header('asio/version.hpp', required: get_option('tcp'))
  modules += {
    'tcp': {
      'sources': files('tcp/handshake.cpp', 'tcp/rendezvous.cpp', 'tcp/secret.cpp', 'tcp/tcp_transport.cpp'),
      'dependency': sodium,
      # Asio 1.22 does not see that Clang has coroutines with GCC's library, and GCC takes the
      # state of a socket that was moved for uninitialised.
      'cpp_args': ['-DASIO_HAS_CO_AWAIT', '-DASIO_HAS_STD_COROUTINE', '-O2'] + cxx.get_supported_arguments('-Wno-maybe-uninitialized'),
    },
  }
endif

fabric = dependency('libfabric', version: '>=1.9', required: get_option('fabric'), include_type: 'system')
if fabric.found()
  modules += {
    'fabric': {'sources': files('fabric/endpoint.cpp', 'fabric/fabric_transport.cpp'), 'dependency': fabric},
  }
endif

# It needs nothing of NVIDIA's to build.
if get_option('nccl').allowed()
  modules += {'nccl': {'sources': files('nccl/nccl_transport.cpp'), 'dependency': []}}
endif
