"""The built-in targets. A library is imported only by its own module."""
