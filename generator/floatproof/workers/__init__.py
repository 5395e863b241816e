"""Runs a target in this process, in a child, or in a pool of children."""
