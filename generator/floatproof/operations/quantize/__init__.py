"""From values to scaled blocks, and back."""
