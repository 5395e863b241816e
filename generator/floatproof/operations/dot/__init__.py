"""Dot products: their cases, the standards that their results are held to, and their faults."""
