"""Runs a request, judges the outputs, and makes the report."""
