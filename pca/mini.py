"""The Mini models' input: the components, row by row, zero-padded to a square."""

from math import isqrt


def mini_side(components: int, convolutions: int = 3) -> int:
    """The side of the smallest square that holds the components and survives the 4x4 convolutions."""
    return max(isqrt(components - 1) + 1, 1 + 3 * convolutions)
