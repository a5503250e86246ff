"""The table of members. Nothing else knows a member's name or type."""

from ..member import Member
from .forest import ForestsMember
from .graph import GraphMember
from .guesses import GuessesMember
from .kernel import RidgeMember
from .manifolds import ManifoldMember
from .names import NamesMember

# A member that uses no labels may look at what those before it found.
MEMBERS: list[type[Member]] = [
    RidgeMember,
    ForestsMember,
    GraphMember,
    ManifoldMember,
    NamesMember,
    GuessesMember,
]
