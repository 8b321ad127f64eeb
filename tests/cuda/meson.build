# NVIDIA's headers come from a toolkit, or from the wheels that Torch brings.
nvidia_folders = ['/usr/local/cuda/include']
if python.found()
  wheels = get_option('prefix') / python.get_install_dir() / 'nvidia'
  nvidia_folders = [wheels / 'cu13/include', wheels / 'nccl/include'] + nvidia_folders
endif
nvidia_flags = []
foreach folder : nvidia_folders
  nvidia_flags += fs.is_dir(folder) ? ['-isystem' + folder] : []
endforeach
if not cxx.compiles('#include <cuda.h>\n#include <nvrtc.h>\n#include <nccl.h>', args: nvidia_flags, name: 'NVIDIA headers')
  subdir_done()
endif

stand_in = shared_library(
  'stand_in',
  files('stand_in/driver.cpp', 'stand_in/machine.cpp', 'stand_in/nccl.cpp', 'stand_in/nvrtc.cpp', 'stand_in/warps.cpp'),
  cpp_args: nvidia_flags + [
    '-DTIGA_INTRINSICS="@0@"'.format(meson.current_source_dir() / 'stand_in/intrinsics.inc'),
  ],
  dependencies: tiga,
  override_options: ['optimization=2', 'b_sanitize=none', 'b_lundef=false'],
)

executable(
  'interface_test',
  files('interface_test.cpp', '../support/main.cpp'),
  cpp_args: nvidia_flags + ['-DTIGA_STAND_IN="@0@"'.format(stand_in.full_path())],
  link_with: [support, stand_in],
  dependencies: tiga,
  override_options: test_options,
)
