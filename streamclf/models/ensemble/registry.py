"""The list of the ensemble's members."""

from streamclf.models.ensemble.members.interface import Member
from streamclf.models.ensemble.members.naive_bayes import FadingBayesMember, LastingBayesMember
from streamclf.models.ensemble.members.neighbors.member import NeighborsMember
from streamclf.models.ensemble.members.network import NetworkMember
from streamclf.models.ensemble.members.pairs.member import PairsMember
from streamclf.models.ensemble.members.text_model import TextMember
from streamclf.models.ensemble.members.trees.member import TreesMember

MEMBERS: tuple[type[Member], ...] = (
    TextMember,
    NeighborsMember,
    LastingBayesMember,
    FadingBayesMember,
    NetworkMember,
    TreesMember,
    PairsMember,
)
"""Their logits are summed in this order, so another order rounds differently."""
