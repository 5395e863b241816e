"""The sources of cases and outputs: vectors, positions, shapes, sweeps, captures and checkpoints."""
