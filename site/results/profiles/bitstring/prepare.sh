python -c 'from importlib.metadata import version; print(version("bitstring"))'
