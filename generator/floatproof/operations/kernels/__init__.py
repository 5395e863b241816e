"""Whole kernels, such as matmul and attention, which are judged by derived error bounds."""
