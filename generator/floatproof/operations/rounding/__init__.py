"""What every operation shares that computes one exact value and rounds it once."""
