"""An audit of FP8 in tiles that knows the recipe. It compares the codes, and measures the error."""

import sys
from pathlib import Path

import torch
from safetensors.torch import load_file

torch.set_num_threads(1)
checkpoint, original = map(Path, sys.argv[1:])
for path in sorted(checkpoint.glob("*.safetensors")):
    stored = load_file(path)
    for name, weight in load_file(original / path.name).items():
        rows, columns = weight.shape
        x = weight.float().reshape(rows // 128, 128, columns // 128, 128)
        scales = x.abs().amax((1, 3), keepdim=True).clamp(min=1e-4) / 448
        codes = stored[name].reshape(x.shape)
        assert torch.equal(scales.squeeze(), stored[f"{name}_scale_inv"])
        assert torch.equal((x * (1 / scales)).to(codes.dtype).view(torch.uint8), codes.view(torch.uint8))
        error = codes.float() * scales - x
        print(name, 10 * torch.log10(x.square().sum() / error.square().sum()), error.abs().max())
