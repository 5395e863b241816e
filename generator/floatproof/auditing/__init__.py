"""The audit of a checkpoint, and the survey of formats for its weights.

One weight goes from audit.py to verdict.py, and on to scaled.py or unscaled.py. Then rescaling.py judges it
with its layer, overall.py with all the other weights, and activations.py on recorded inputs.
"""
