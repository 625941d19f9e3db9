"""Rules for the private kernels beneath public functions that the rule table describes but no mode is shown.

`pack_padded_sequence`, for one, is plain Python around `torch._pack_padded_sequence`, and only the latter is seen.
"""

from __future__ import annotations

from typeddev._rules.model import Operation
from typeddev._rules.notation import parse_overload

_LINES = (
    "_pack_padded_sequence(input: same, lengths: cpu, batch_first: other) -> tensor, tensor @cpu",
    "_pad_packed_sequence(data: same, batch_sizes: cpu, *rest: other) -> tensor, tensor @cpu",
    "pad_sequence(sequences: free[], *rest?: other) -> tensor @sequences",
    "_nested_tensor_size(self: same) -> tensor @cpu",
    "_nested_tensor_strides(self: same) -> tensor @cpu",
    "_nested_tensor_storage_offsets(self: same) -> tensor @cpu",
    "_nested_view_from_buffer(self: same, size: cpu, strides: cpu, offsets: cpu) -> tensor",
    "_shape_as_tensor(self: free) -> tensor @cpu",
)

RULES = {(name := line.partition("(")[0]): Operation(name, (parse_overload(line),)) for line in _LINES}
