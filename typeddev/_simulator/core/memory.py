"""How much memory the live tensors of each simulated GPU hold."""

from __future__ import annotations

from collections import defaultdict
from typing import Any

CAPACITY = 80 * 2**30


class Ledger:
    __slots__ = ("allocated", "current", "peak")

    def __init__(self) -> None:
        self.current = self.peak = self.allocated = 0

    def add(self, nbytes: int) -> int:
        """Book an allocation, rounded up to 512 bytes as by CUDA's caching allocator, and return what was booked."""
        nbytes = (nbytes + 511) & -512
        self.allocated += nbytes
        self.current += nbytes
        if self.current > self.peak:
            self.peak = self.current
        return nbytes

    def reset_peak(self) -> None:
        self.peak = self.current

    def reset_accumulated(self) -> None:
        self.allocated = self.current

    def statistics(self) -> dict[str, Any]:
        """Report the memory in the layout of `torch.cuda.memory_stats_as_nested_dict`.

        Nothing is cached, so reserved is allocated.
        """
        used = {
            "current": self.current,
            "peak": self.peak,
            "allocated": self.allocated,
            "freed": self.allocated - self.current,
        }
        unused = dict.fromkeys(used, 0)
        in_bytes = ("allocated_bytes", "reserved_bytes", "active_bytes", "requested_bytes")
        uncounted = ("allocation", "segment", "active", "inactive_split", "inactive_split_bytes")
        return {
            **{name: {"all": used, "large_pool": used, "small_pool": unused} for name in in_bytes},
            **{name: {"all": unused, "large_pool": unused, "small_pool": unused} for name in uncounted},
            **dict.fromkeys(("oversize_allocations", "oversize_segments"), unused),
            **dict.fromkeys(("num_alloc_retries", "num_ooms", "num_device_alloc", "num_device_free"), 0),
            "max_split_size": -1,
        }


# Not part of a machine, because a tensor can outlive the simulation that made it.
ledgers: defaultdict[str, Ledger] = defaultdict(Ledger)


def ever_allocated() -> int:
    """Return a count that changes whenever a tensor is put on a simulated GPU, which is how a run knows that it checked
    something.
    """
    return sum(ledger.allocated for ledger in list(ledgers.values()))
