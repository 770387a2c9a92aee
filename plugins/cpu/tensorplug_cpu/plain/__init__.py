"""Kernels in plain numpy. A builder takes a primitive's parameters and its operands' specs."""
