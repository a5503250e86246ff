"""The past, in one place: how the pickles of older releases open today."""

from . import from_0_1, from_0_2, paths  # noqa: F401
