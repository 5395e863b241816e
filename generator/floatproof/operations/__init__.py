"""The operations that can be checked, each with its columns, cases, reference and fault models."""
