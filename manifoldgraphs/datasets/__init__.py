"""Synthetic data on manifolds that cross, touch or differ in density."""

from ._crossing import (
    make_density_change,
    make_dollar_sign,
    make_martini,
    make_surface_helix,
    make_surface_sphere,
)

__all__ = [
    "make_density_change",
    "make_dollar_sign",
    "make_martini",
    "make_surface_helix",
    "make_surface_sphere",
]
