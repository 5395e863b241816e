"""Quantizers of whole tensors, of any shape and stride."""
