"""The rows that need a GPU. Each takes the board, and returns lines to print last."""

import cusparse
import torch
from fused_layers import LAYERS, NARROW_MLPS, WIDE_MLPS
from implicit_rows import attention
from python_rows import WIDTHS, Weighted, compare, matrices, torch_csr

import tiga as tg


def card():
    return f"{tg.runtime.cuda_device_name()}, with Torch {torch.__version__}"


def weighted_sums(board, name, csr, graph, width):
    kernel, x = Weighted(), torch.randn(csr.shape[1], width, device="cuda")
    fields = {"graph": graph, "src": {"x": x}, "dst": {}, "edge": {"w": csr.values()}}
    label = f"GPU, {name}, width {width}"
    unprepared = {"cuSPARSE in torch.sparse": lambda: [csr @ x]}
    compare(board, "gpu-sum", f"{label}, plain", lambda: [kernel(**fields)], unprepared, 2)
    prepared, kept = kernel.prepare(**fields), cusparse.products(csr, x)
    compare(board, "gpu-sum", f"{label}, prepared", lambda: [prepared()], kept, 2)


def gpu_sum(board):
    for name, matrix, _ in matrices(board, smaller=-2):
        csr, graph = torch_csr(matrix).cuda(), tg.Graph.from_scipy(matrix).to("cuda")
        for width in WIDTHS:
            weighted_sums(board, name, csr, graph, width)
    return [f"gpu-sum ran on an {card()}"]


def peak_bytes(step):
    torch.cuda.reset_peak_memory_stats()
    before = torch.cuda.memory_allocated()
    step()
    return torch.cuda.max_memory_allocated() - before


def gpu_fused(board, row="gpu-fused", layers=LAYERS):
    for name, matrix, _ in matrices(board):
        for label, layer in layers.items():
            steps = layer(matrix, "cuda").steps()
            peers = {who: step for who, step in steps.items() if who != "Tiga"}
            case = compare(board, row, f"GPU, {name}, {label}", steps["Tiga"], peers)
            for who, step in steps.items():
                case.note += f"; {who} {peak_bytes(step) / 1e6:.0f} MB"
    return [f"{row} ran on an {card()}"]


def gpu_mlp(board):
    return gpu_fused(board, "gpu-mlp", NARROW_MLPS) + gpu_fused(board, "gpu-mlp-wide", WIDE_MLPS)


def gpu_attention(board):
    attention(board, "gpu-attention", "cuda", 8192)
    return [f"gpu-attention ran on an {card()}"]
