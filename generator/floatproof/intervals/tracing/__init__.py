"""Runs a user's torch function on intervals. Only this folder of `intervals` imports torch."""
