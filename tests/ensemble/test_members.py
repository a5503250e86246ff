"""The closed forms of the default's members, against refitting without each label."""

import numpy as np
import pytest

import manifoldgraphs as mg
from manifoldgraphs._base.blocks import Runner
from manifoldgraphs._ensemble.forest_member import ForestMember
from manifoldgraphs._ensemble.kernel_member import KernelMember, RidgeKernel
from manifoldgraphs._geometry.basis import Basis
from manifoldgraphs._model.coordinates import View
from manifoldgraphs._model.held_out import conductances

X = np.random.default_rng(0).normal(size=(60, 4))
CODES = (X[:, 0] > 0).astype(int) + (X[:, 1] > 0)
VIEW, TARGETS = View(X, X, X), np.eye(3)[CODES]


@pytest.mark.parametrize("sharpness", [0.0, 0.5])
def test_a_kernels_held_out_answers_are_those_of_a_fit_without_the_row(sharpness):
    settings = [RidgeKernel(sharpness)], (0.1,)
    held_out = KernelMember.fit(*settings, VIEW, TARGETS)[1]
    for row in range(5):
        rest = np.delete(np.arange(60), row)
        without = KernelMember.fit(*settings, VIEW[rest], TARGETS[rest])[0]
        np.testing.assert_allclose(held_out[row], without.scores(VIEW)[row], atol=1e-8)


def test_a_members_answer_is_the_targets_weighted_by_their_pulls():
    kernels = [RidgeKernel(0.0), RidgeKernel(0.5)]
    kernel = KernelMember.fit(kernels, (0.1, 1.0), VIEW[:40], TARGETS[:40])[0]
    forest = ForestMember.fit(Basis.fit(X), X[:40], TARGETS[:40])[0]
    for member in kernel, forest:
        expected = member.pulls(VIEW[40:]) @ TARGETS[:40]
        np.testing.assert_allclose(member.scores(VIEW[40:]), expected, atol=1e-6)


def test_conductances_give_the_harmonic_answer_without_each_label():
    weights, trials = mg.KNNAffinity(8).fit(X).adjacency_, np.arange(15)
    codes = np.where(np.arange(60) < 15, CODES, -1)
    found = conductances(weights, np.arange(60), trials, codes, Runner())[0]
    votes = found[:, :15] @ TARGETS[:15]
    for row in trials:
        without = mg.propagate(weights, np.where(np.arange(60) == row, -1, codes), "gfhf")
        np.testing.assert_allclose(votes[row] / votes[row].sum(), without.scores[row], atol=1e-6)
