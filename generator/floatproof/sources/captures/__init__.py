"""Cases that were recorded elsewhere, in text or in an .npz file. Start at reading.py."""
