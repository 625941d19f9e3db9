import subprocess
import sys
from pathlib import Path

import pytest

from typeddev._rules import table
from typeddev._rules.model import Kind, RankRule, ResultPlace, Role
from typeddev._rules.notation import format_layer, format_overload

FOLDER = Path(table.__file__).parent


def entries(filename):
    return [line for line in (FOLDER / filename).read_text().splitlines() if not line.startswith("#")]


def test_every_line_is_read_without_loss():
    operations = map(table.operation, table.operation_names())
    lines = [format_overload(op.name, overload, op.is_property) for op in operations for overload in op.overloads]
    assert lines == entries("operations.txt")
    assert [format_layer(table.layer(name)) for name in table.layer_names()] == entries("layers.txt")


def test_rules_name_only_parameters_that_exist():
    for name in table.operation_names():
        for overload in table.operation(name).overloads:
            names = [param.name for param in overload.params]
            assert len(names) == len(set(names)), name
            assert {overload.leader, overload.waits_without, *(r.follows for r in overload.results)} <= {"", *names}, (
                name
            )
            assert not name.startswith("Tensor.") or names[0] == "self", name


def test_the_table_loads_without_torch():
    code = "import sys, typeddev._rules.table as t; t.layer('ELU'); print('torch' in sys.modules)"
    assert subprocess.check_output([sys.executable, "-c", code], text=True) == "False\n"


def test_a_name_that_the_table_lacks_has_no_rule():
    assert table.operation("torch.from_a_later_release") is None
    assert table.layer("FromALaterRelease") is None


def test_another_format_is_refused_by_name(tmp_path):
    (tmp_path / "operations.txt").write_text("# typeddev rules, format 2\n")
    with pytest.raises(ValueError, match=r"format 2.*Reinstall"):
        table.read_entries(str(tmp_path / "operations.txt"))


@pytest.mark.parametrize(
    ("rank", "names"),
    [
        (RankRule.BROADCAST, "Tensor.__add__ Tensor.__rsub__ torch.maximum Tensor.where"),
        (RankRule.FIRST, "Tensor.exp Tensor.T torch.cat Tensor.gather Tensor.softmax torch.nn.functional.linear"),
        (RankRule.SIZE, "torch.zeros torch.randn torch.full Tensor.reshape Tensor.expand Tensor.new_zeros"),
        (RankRule.POSITIVE, "torch.arange torch.eye torch.flatten torch.meshgrid Tensor.nonzero Tensor.repeat"),
        (RankRule.GROWN, "torch.stack Tensor.unsqueeze torch.nn.functional.one_hot"),
        (RankRule.REDUCED, "Tensor.argmax Tensor.norm torch.logsumexp"),
        (RankRule.LOSS, "torch.nn.functional.cross_entropy torch.nn.functional.mse_loss"),
        (RankRule.SCALAR, "Tensor.sum torch.dot torch.trace"),
        # Each of these is 0-dim for some inputs only.
        (
            RankRule.UNKNOWN,
            "torch.matmul Tensor.squeeze torch.einsum Tensor.select torch.cosine_similarity torch.tensordot",
        ),
    ],
)
def test_ranks_of_common_operations(rank, names):
    actual = {name: table.operation(name).overloads[0].results[0].rank for name in names.split()}
    assert actual == dict.fromkeys(names.split(), rank)


def test_every_factory_has_a_place():
    for name in table.operation_names():
        for overload in table.operation(name).overloads:
            if any(param.role is Role.DEVICE for param in overload.params) and "sparse" not in name:
                assert overload.results[0].kind is Kind.TENSOR, name
    assert table.operation("torch.arange").overloads[0].results[0].place is ResultPlace.DEFAULT


def test_layers_say_what_they_hold():
    assert table.layer("Linear").tensors == ("weight", "bias")
    assert table.layer("LayerNorm").switches == ("elementwise_affine",)
    assert table.layer("BatchNorm2d").switches == ("affine", "track_running_stats")
    assert not table.layer("InstanceNorm2d").has_tensors
    assert not table.layer("CrossEntropyLoss").has_tensors
    assert table.layer("BCEWithLogitsLoss").holds == ("weight", "pos_weight")
    assert table.layer("LSTM").init[:3] == ("input_size", "hidden_size", "num_layers")
    assert [result.kind for result in table.layer("LSTM").forward.results] == [Kind.TENSOR, Kind.TENSORS]
    assert table.layer("Sequential").forward is None
