"""Cases that were recorded elsewhere: a module for each shape of file."""
