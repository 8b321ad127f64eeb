"""One attention kernel on a causal sequence, and on packed ones, beside Torch's."""

import torch
import torch.nn.functional as F

import tiga as tg

LENGTHS, HEADS, WIDTH = [300, 20, 180], 4, 32


class Attention(tg.MessagePassing):
    reducer = tg.online_softmax()

    def edge(self, src, dst, edge):
        return self.reducer((dst.q * src.k).sum(-1) * WIDTH**-0.5, src.v)


def in_torch(*fields):
    heads_first = (x.transpose(0, 1) for x in fields)
    return F.scaled_dot_product_attention(*heads_first, is_causal=True).transpose(0, 1)


torch.manual_seed(0)
q, k, v = torch.randn(3, sum(LENGTHS), HEADS, WIDTH)
fields = {"src": {"k": k, "v": v}, "dst": {"q": q}}

causal = Attention()(graph=tg.Graph.triangular(len(q)), **fields)
print(f"causal: differs by {(causal - in_torch(q, k, v)).abs().max():.1e}")

bounds = torch.tensor([0, *LENGTHS]).cumsum(0)
packed = Attention()(graph=tg.Graph.cu_seqlens(bounds), **fields)
one_by_one = torch.cat([*map(in_torch, *(x.split(LENGTHS) for x in (q, k, v)))])
print(f"packed: differs by {(packed - one_by_one).abs().max():.1e}")
