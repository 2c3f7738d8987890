#!/usr/bin/env python3
"""Print the polynomial coefficients of include/ropekit/call/arithmetic.hpp. Needs numpy."""

import re
from typing import TypeAlias

import numpy as np
from numpy.typing import NDArray

Array: TypeAlias = NDArray[np.float64]


def minimax(basis: Array, target: Array) -> Array:
    """Lawson's iteration: least squares, reweighted towards the largest errors."""
    weights = np.ones(len(target))
    for _ in range(300):
        root = np.sqrt(weights)
        solution = np.linalg.lstsq(basis * root[:, None], target * root, rcond=None)[0]
        weights *= np.abs(basis @ solution - target) + 1e-30
        weights /= weights.sum()
    return np.asarray(solution, dtype=np.float64)


def fit(name: str, x: Array, target: Array, powers: list[int]) -> None:
    """Rounds one coefficient at a time to float32, and lets the later ones absorb that."""
    for i, power in enumerate(powers):
        basis = np.stack([x**p for p in powers[i:]], axis=1)
        coefficient = float(np.float32(minimax(basis, target)[0]))
        target = target - coefficient * x**power
        print(f"{name} x^{power}: {re.sub('0+p', 'p', coefficient.hex())}F")
    print(f"{name} error before float32 arithmetic: {np.abs(target).max():.1e}")


def main() -> None:
    x = np.linspace(0, 0.5, 4001, dtype=np.float64)
    half_pi = float(np.float32(np.pi / 2))
    fit("sin", x, np.sin(np.pi / 2 * x) - half_pi * x, [1, 3, 5, 7])
    fit("cos", x, np.cos(np.pi / 2 * x) - 1, [2, 4, 6, 8])


if __name__ == "__main__":
    main()
