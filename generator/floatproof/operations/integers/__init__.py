"""Quantizers and dequantizers of the integer and codebook formats."""
