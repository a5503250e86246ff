"""Spread labels over a sparse adjacency, by any method."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy import sparse
from scipy.sparse.csgraph import connected_components

from .._inputs.blocks import Runner
from .._inputs.labels import UNLABELED, Labels
from .._inputs.options import check_between, check_choice, check_memory, warn
from .auto import Auto
from .methods import Diffusion, Harmonic, Method, Poisson, Problem
from .priors import check_prior, class_shares, mass_weights

METHODS = ("auto", "lgc", "lnp", "gfhf", "poisson")
DEFAULT_ALPHA = 0.99

_BYTES_PER_SCORE = 80


@dataclass(frozen=True)
class Recipe:
    """A method and its options, checked."""

    method: str = "auto"
    class_prior: Any = None
    alpha: float | None = None

    def __post_init__(self) -> None:
        check_choice("method", self.method, METHODS)
        check_prior(self.class_prior)
        if self.alpha is not None:
            check_between("alpha", self.alpha, 0, 1)
            if self.method not in ("lgc", "lnp"):
                warn(f"alpha has no effect on method={self.method!r}, only on 'lgc' and 'lnp'.")

    def check(self, labels: Labels) -> None:
        """Refuse, before any work, labels that the recipe or the machine cannot serve."""
        n_nodes, n_classes = len(labels.codes), len(labels.classes)
        check_memory(
            n_nodes * n_classes * _BYTES_PER_SCORE,
            f"Scores of {n_classes:,} classes at {n_nodes:,} nodes",
            "Use fewer classes in the labels, or a regressor if they are measurements.",
        )
        if self.class_prior is not None:
            class_shares(self.class_prior, labels)


@dataclass(frozen=True)
class Spread:
    """The arrays of a `PropagationResult`, with classes as codes."""

    codes: np.ndarray
    scores: np.ndarray
    probabilities: np.ndarray
    reached: np.ndarray
    choices: dict[str, Any]


def reach(weights: sparse.csr_array, labeled: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """A mask of the nodes that have a path to a labelled node, and each node's component."""
    # On a symmetric matrix, strong components are the components, and need no transpose.
    _, components = connected_components(weights, connection="strong")
    return np.isin(components, components[labeled]), components


def spread(
    weights: sparse.csr_array, labels: Labels, recipe: Recipe, runner: Runner | None = None
) -> Spread:
    """Label every node that a label can reach."""
    recipe.check(labels)
    problem, reached = _reached_problem(weights, labels, runner)
    solution = _method(recipe).solve(problem)
    factors = _class_weights(problem, recipe, solution.scores, solution.shares)

    scores = np.zeros((len(reached), len(labels.classes)))
    scores[reached] = solution.scores * factors
    probabilities = np.ones(scores.shape)
    probabilities[reached] = solution.shares * factors
    probabilities[labels.labeled] = labels.one_hot()[labels.labeled]
    probabilities /= probabilities.sum(axis=1, keepdims=True)
    codes = np.where(reached, probabilities.argmax(axis=1), UNLABELED)
    choices = {"method": recipe.method, **solution.choices}
    return Spread(codes, scores, probabilities, reached, choices)


def influence(
    weights: sparse.csr_array,
    labels: Labels,
    recipe: Recipe,
    node: int,
    runner: Runner | None = None,
) -> np.ndarray:
    """Each node's share in the prediction at `node`: zero but at labelled nodes.

    The shares sum to 1, or to 0 if the node is unreached. A labelled node is its own source.
    """
    recipe.check(labels)
    shares = np.zeros(len(labels.codes))
    problem, reached = _reached_problem(weights, labels, runner)
    if labels.labeled[node]:
        shares[node] = 1
    elif reached[node]:
        method = _method(recipe)
        solution = method.solve(problem)
        pull = method.influence(problem, solution, int(reached[:node].sum()))
        factors = _class_weights(problem, recipe, solution.scores, solution.shares)
        pull = pull * factors[labels.codes[labels.labeled]]
        shares[labels.labeled] = pull / pull.sum()
    return shares


def _reached_problem(
    weights: sparse.csr_array, labels: Labels, runner: Runner | None
) -> tuple[Problem, np.ndarray]:
    reached, components = reach(weights, labels.labeled)
    if not reached.all():
        weights = weights[reached][:, reached]
        labels = Labels(labels.classes, labels.codes[reached])
        components = np.unique(components[reached], return_inverse=True)[1]
    return Problem(weights, labels, components, runner or Runner()), reached


def _method(recipe: Recipe) -> Method:
    alpha = recipe.alpha or DEFAULT_ALPHA
    methods: dict[str, Method] = {
        "lgc": Diffusion(0.5, alpha),
        "lnp": Diffusion(1.0, alpha),
        "gfhf": Harmonic(),
        "poisson": Poisson(),
        "auto": Auto(recipe.class_prior),
    }
    return methods[recipe.method]


def _class_weights(
    problem: Problem, recipe: Recipe, scores: np.ndarray, shares: np.ndarray
) -> np.ndarray:
    prior = recipe.class_prior
    if prior is None or recipe.method == "auto":
        return np.ones(scores.shape[1])
    mass = shares if recipe.method == "poisson" else scores
    return mass_weights(mass[~problem.labels.labeled], class_shares(prior, problem.labels))
