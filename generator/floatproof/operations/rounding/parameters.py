from floatproof.operations.rounding.task import RoundingParameters

__all__ = ["RoundingParameters"]
