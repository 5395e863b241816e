from floatproof.operations.rounding.causes.diagnosis import fit

__all__ = ["fit"]
