"""With this folder on PYTHONPATH, Numba looks uninstalled to a process and to all that it starts."""

import sys

sys.modules["numba"] = None
