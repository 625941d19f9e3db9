"""A function's summary stands for its body, however deep the call."""

import pytest


def chain(depth, last):
    calls = "".join(f"def _step{n}(x):\n    return _step{n + 1}(x)\n" for n in range(depth))
    return f"import torch\n{calls}def _step{depth}(x):\n    return {last}\n"


MODULE = """
from torch import nn
from steps import _step0
class Net(nn.Module):
    def forward(self, x):
        return x + _step0(x){}
"""


@pytest.mark.parametrize("depth", [1, 8, 60])
def test_a_result_comes_up_from_any_depth(depth, expect):
    expect(MODULE.format("  # error"), steps=chain(depth, "torch.ones(x.shape[0], 3)"))
    expect(MODULE.format(""), steps=chain(depth, "torch.ones(x.shape[0], 3, device=x.device)"))


def test_two_calls_share_no_evidence(expect):
    expect(
        """
        import torch
        from steps import _step0
        class Net(torch.nn.Module):
            def forward(self, x):
                return _step0(x) + torch.ones(3, 3)  # error
        def _on_host(y):
            return _step0(y) + torch.ones(3, 3)
        _on_host(torch.ones(3, 3))
        """,
        steps=chain(2, "torch.relu(x)"),
    )


def test_functions_that_call_each_other_end(expect):
    expect(MODULE.format(""), steps=chain(3, "_step0(torch.relu(x))"))
