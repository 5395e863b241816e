"""torch's kernels under torch.compile. Each is compiled for a few shapes, and then serves all the others."""

import torch
from torch.nn import functional

torch.set_num_threads(1)
torch._dynamo.config.recompile_limit = 256
torch._dynamo.config.fail_on_recompile_limit_hit = True
compiled = torch.compile(dynamic=True, fullgraph=True)


@compiled
def matmul(a, b):
    return a @ b


@compiled
def row_sum(x):
    return x.sum(-1)


@compiled
def softmax(x):
    return x.softmax(-1)


@compiled
def rms_norm(x, weight):
    return functional.rms_norm(x, weight.shape, weight, 1e-5)


@compiled
def layer_norm(x, weight, bias):
    return functional.layer_norm(x, weight.shape, weight, bias, 1e-5)


@compiled
def attention(q, k, v):
    return functional.scaled_dot_product_attention(q[None, None], k[None, None], v[None, None])[0, 0]
