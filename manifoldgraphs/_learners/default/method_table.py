"""The table of methods. Nothing else knows a method's name."""

from dataclasses import fields
from typing import Any

from ..._utils.blocks import Runner
from ..._utils.options import check_choice, warn
from ..learner import Learner
from ..methods.balanced import Balanced
from ..methods.diffusion import GFHF, LGC, LNP, WNLL, HarmonicRegression
from ..methods.method import Method
from ..methods.one_way import OneWayBalanced, OneWayHarmonic, OneWayLNP
from ..methods.p_laplace import PLaplace
from ..methods.poisson import Poisson, PoissonMBO
from .multi_output import EachColumn, TagEnsemble
from .numbers import NumberEnsemble
from .sampled import DefaultClassifier, DefaultMultiOutput, DefaultRegressor

METHODS: dict[str, type[Method]] = {
    "auto": DefaultClassifier,
    "balanced": Balanced,
    "lgc": LGC,
    "lnp": LNP,
    "gfhf": GFHF,
    "poisson": Poisson,
    "wnll": WNLL,
    "mbo": PoissonMBO,
    "p_laplace": PLaplace,
}

# The others rest on a symmetric matrix.
ONE_WAY_METHODS: dict[str, type[Method]] = {
    "auto": OneWayBalanced,
    "lnp": OneWayLNP,
    "gfhf": OneWayHarmonic,
}


def make_method(name: str, runner: Runner, one_way: bool = False, **options: Any) -> Method:
    """A method with its options checked, for a `OneWayGraph` if `one_way`."""
    check_choice("method", name, METHODS)
    if one_way and name not in ONE_WAY_METHODS:
        raise ValueError(
            f"method={name!r} needs edges that run both ways. Use direction='both', or one of the "
            f"methods {', '.join(map(repr, ONE_WAY_METHODS))}."
        )
    return (ONE_WAY_METHODS if one_way else METHODS)[name](
        name=name, runner=runner, **usable_options(name, options)
    )


def for_multi_output(learner: Learner) -> Learner:
    """The learner of several tags or targets that stands for a learner of one."""
    if isinstance(learner, Method) and learner.class_prior is not None:
        raise ValueError(
            "class_prior gives the shares of classes that exclude each other, and a 2-D y holds "
            "tags. Leave it out, and put your own threshold on each tag's probability."
        )
    runner = learner.runner
    if isinstance(learner, DefaultClassifier):
        return DefaultMultiOutput(learner=TagEnsemble(runner=runner), together=True, runner=runner)
    if isinstance(learner, DefaultRegressor):
        return DefaultMultiOutput(learner=NumberEnsemble(runner=runner), runner=runner)
    if type(learner) is GFHF:
        learner = HarmonicRegression(runner=runner)
    together = isinstance(learner, HarmonicRegression)
    return EachColumn(learner=learner, together=together, runner=runner)


def usable_options(name: str, options: dict[str, Any]) -> dict[str, Any]:
    """The options that are set, less any that the method lacks, with a warning for each."""
    options = {option: value for option, value in options.items() if value is not None}
    for option in options.keys() - {field.name for field in fields(METHODS[name])}:
        warn(f"{option} has no effect on method={name!r}.")
        del options[option]
    return options
