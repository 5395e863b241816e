"""Where cases and their outputs come from."""
