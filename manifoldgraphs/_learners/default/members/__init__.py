"""The members of the default. Every `Member` that a file of this folder defines takes part."""

from importlib import import_module
from pkgutil import iter_modules

from ..member import Member


def _find_members() -> list[type[Member]]:
    members: list[type[Member]] = []
    for file in iter_modules(__path__):
        module = import_module(f"{__name__}.{file.name}")
        members += [cls for cls in Member.__subclasses__() if cls.__module__ == module.__name__]
    return sorted(members, key=lambda member: member.order)


MEMBERS = _find_members()
