"""Quantizers and dequantizers of single blocks."""
