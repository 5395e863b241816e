"""Where a target runs: in this process, in a child, or in a pool of children."""
