"""Interval arithmetic on arrays, from which the error bounds of kernels are derived."""
