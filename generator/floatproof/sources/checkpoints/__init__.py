"""Checkpoints: from their files to weights, and to the originals of those."""
