"""Elementary functions and activations, whose errors are measured in ulps."""
