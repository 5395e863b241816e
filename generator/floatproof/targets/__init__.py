"""The code under test, as functions from arrays of codes to arrays of codes."""
