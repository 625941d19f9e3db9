"""A tensor's number of dimensions. It matters because many operations excuse a 0-dim operand."""

from __future__ import annotations

from typing import NamedTuple


class Rank(NamedTuple):
    least: int = 0
    is_presumed: bool = False  # it came from outside, so it presumably has more dimensions than `least`
    is_lone: bool = False  # it may be known to have one element, which index assignment treats as 0-dim
    is_scalar: bool = False  # it is known to have no dimensions
    is_flat: bool = False  # it is known to have at most one, so that its items are scalars
    may_be_number: bool = False  # as a member of a union may, or a total that starts at 0

    @property
    def presumed(self) -> int:
        """The number of dimensions that it has at least, in all likelihood."""
        return max(self.least, self.is_presumed)

    def join(self, other: Rank) -> Rank:
        if self == other:
            return self
        return Rank(
            min(self.least, other.least),
            self.is_presumed and other.is_presumed,
            self.is_lone or other.is_lone,
            self.is_scalar and other.is_scalar,
            self.is_flat and other.is_flat,
            self.may_be_number or other.may_be_number,
        )


ANY_RANK = Rank()
SCALAR = Rank(is_scalar=True, is_flat=True)
OF_NUMBER = SCALAR._replace(may_be_number=True)
VECTOR = Rank(1, is_flat=True)
NONSCALAR = Rank(1)
PRESUMED = Rank(0, is_presumed=True)
BATCH = Rank(1, is_presumed=True)
