"""Replace this body with a call to your own kernel.

The function gets a 2-D torch tensor, which may be a view. It returns the codes and the scales.
"""

import torch

GROUP = 128


def quantize(x):
    # An assertion refuses a shape. Any other exception is an error.
    assert x.shape[1] % GROUP == 0
    groups = x.float().unflatten(1, (-1, GROUP))
    scales = groups.abs().amax(dim=2, keepdim=True).clamp(min=1e-10) / 448
    codes = (groups / scales).clamp(-448, 448).to(torch.float8_e4m3fn)
    return codes.flatten(1), scales.squeeze(2)
