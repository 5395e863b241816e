"""The search for what is wrong with a rounding. It builds on the criterion, which knows nothing of it.

`models.py` rounds in five steps, each of which a fault may change. `textbook.py` lists the faults without
parameters, and `fitted_values.py` and `fitted_bits.py` those whose parameters are read from the wrong
outputs. `search.py` combines them until they give every output, and `diagnosis.py` puts them in words.
"""
