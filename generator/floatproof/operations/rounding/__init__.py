"""The base of every operation that computes one exact value and rounds it once."""
