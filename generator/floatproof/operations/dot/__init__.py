"""Dot products: their cases, the criteria that their results are held to, and their faults."""
