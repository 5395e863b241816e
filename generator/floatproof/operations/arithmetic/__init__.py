"""The operations of IEEE 754 on scalar operands."""
