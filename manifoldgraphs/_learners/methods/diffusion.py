"""Diffusion with restarts: ``(I - alpha D^-p W D^(p-1)) F = (1 - alpha) Y``."""

from dataclasses import dataclass

import numpy as np

from ..._utils.options import check_between
from ..learner import Problem
from ..systems import degrees_of, diffuse, inverse_row, laplacian
from .method import Method, Solution


@dataclass(frozen=True, eq=False, kw_only=True)
class LGC(Method):
    """Local and global consistency (Zhou, Bousquet, Lal, Weston and Schoelkopf, 2003)."""

    alpha: float = 0.99
    power = 0.5

    def __post_init__(self) -> None:
        super().__post_init__()
        check_between("alpha", self.alpha, 0, 1)

    def solve(self, problem: Problem) -> Solution:
        degrees = degrees_of(problem.weights)[:, None]
        sources = (1 - self.alpha) * degrees**self.power * problem.labels.as_matrix()
        values, shares = diffuse(laplacian(problem.weights, self.alpha), sources, problem.runner)
        return Solution(values * degrees ** (1 - self.power), shares, {"alpha": self.alpha})

    def contributions(self, problem: Problem, node: int) -> np.ndarray:
        row = inverse_row(laplacian(problem.weights, self.alpha), node, problem.runner)
        return (row * degrees_of(problem.weights) ** self.power)[problem.labels.labeled]


class LNP(LGC):
    """Linear neighbourhood propagation (Wang and Zhang, 2006)."""

    power = 1.0
