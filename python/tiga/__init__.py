"""Compiled, differentiable message passing on graphs, for Torch, NumPy and native tensors."""

import os as _os
import sys as _sys

from tiga import _core
from tiga.native.tensor import Tensor

# isort: split
from tiga import (
    algorithms,
    autograd,
    compiler,
    control,
    distributed,
    interop,
    math,
    nn,
    runtime,
    stencil,
)
from tiga._eager import EagerFallbackWarning
from tiga._execution import ExecutionScope, execution
from tiga.control import repeat, while_loop
from tiga.distributed import (
    ByDestination,
    ByLocality,
    ByOwner,
    DeviceMesh,
    DistributedRuntime,
    GraphPlacement,
    HaloBuffer,
    HaloMap,
    all_reduce,
    collective_halo_maps,
    derive_halo_map,
    exchange_halo,
)
from tiga.dtypes import (
    Device,
    DeviceType,
    DType,
    bfloat16,
    complex64,
    complex128,
    float16,
    float32,
    float64,
    int32,
    int64,
)
from tiga.dtypes import bool_ as bool
from tiga.geometry.radius import RadiusGraph
from tiga.graph import Graph, GraphSchema
from tiga.inspection import AnalysisFinding, CompiledVariant, Kernel, MachineSchedule
from tiga.message_passing import MessagePassing
from tiga.native.creation import empty, from_dlpack, from_torch, ones_like, tensor, zeros_like
from tiga.reducers import (
    MaxReducer,
    MeanReducer,
    MinReducer,
    OnlineSoftmaxItem,
    OnlineSoftmaxReducer,
    ProductReducer,
    Reducer,
    ReducerCall,
    SumReducer,
    max,
    mean,
    min,
    online_softmax,
    prod,
    sum,
)
from tiga.staging.export import export
from tiga.staging.jit import jit
from tiga.staging.program import GraphProgram, ProgramValue, program
from tiga.storage import from_disk, load, save

__version__ = _core.version

__all__ = [
    "AnalysisFinding",
    "ByDestination",
    "ByLocality",
    "ByOwner",
    "CompiledVariant",
    "DType",
    "Device",
    "DeviceMesh",
    "DeviceType",
    "DistributedRuntime",
    "EagerFallbackWarning",
    "ExecutionScope",
    "Graph",
    "GraphPlacement",
    "GraphProgram",
    "GraphSchema",
    "HaloBuffer",
    "HaloMap",
    "Kernel",
    "MachineSchedule",
    "MaxReducer",
    "MeanReducer",
    "MessagePassing",
    "MinReducer",
    "OnlineSoftmaxItem",
    "OnlineSoftmaxReducer",
    "ProductReducer",
    "ProgramValue",
    "RadiusGraph",
    "Reducer",
    "ReducerCall",
    "SumReducer",
    "Tensor",
    "algorithms",
    "all_reduce",
    "autograd",
    "bfloat16",
    "bool",
    "collective_halo_maps",
    "compiler",
    "complex64",
    "complex128",
    "control",
    "derive_halo_map",
    "distributed",
    "empty",
    "exchange_halo",
    "execution",
    "export",
    "float16",
    "float32",
    "float64",
    "from_disk",
    "from_dlpack",
    "from_torch",
    "int32",
    "int64",
    "interop",
    "jit",
    "load",
    "math",
    "max",
    "mean",
    "min",
    "nn",
    "ones_like",
    "online_softmax",
    "prod",
    "program",
    "repeat",
    "runtime",
    "save",
    "stencil",
    "sum",
    "tensor",
    "while_loop",
    "zeros_like",
]

for _folder in _sys.path:
    _core.add_wheel_folder(_os.fsencode(_os.path.join(_folder, "nvidia")))

if (_threads := _os.environ.get("TIGA_CPU_THREADS", "")).isdecimal() and int(_threads) <= 256:
    _core.set_threads(int(_threads))
