import pytest

from typeddev._rules.judge import TensorFacts, judge
from typeddev._rules.model import ResultPlace, Role
from typeddev._rules.waits import kernel_waits

c, g, h = TensorFacts("cpu", 2), TensorFacts("cuda:0", 2), TensorFacts("cuda:1", 2)
c0, g0, h0 = TensorFacts("cpu", 0), TensorFacts("cuda:0", 0), TensorFacts("cuda:1", 0)
gi0 = TensorFacts("cuda:0", 0, integral=True)
cpu_generator, gpu_generator = TensorFacts("cpu", generator=True), TensorFacts("cuda:1", generator=True)


def test_a_clash_names_both_arguments(call):
    clash = judge(call("torch.addmm", g, g, h)).clash
    assert (clash.slot.param.name, clash.slot.value, clash.other.param.name) == ("mat2", h, "input")
    assert (clash.expected, clash.error) == ("cuda:0", "RuntimeError")


def test_a_cpu_argument_clashes_with_no_other(call):
    clash = judge(call("Tensor.numpy", g)).clash
    assert (clash.expected, clash.other, clash.error) == ("cpu", None, "TypeError")


def test_a_scalar_tensor_takes_the_number_overload_only_beside_a_number(call):
    assert judge(call("Tensor.clamp", g, c0, c0)).clash
    assert judge(call("Tensor.clamp", g, c0, 1.0)).results == ("cuda:0",)


def test_the_type_of_an_argument_chooses_the_overload(call):
    assert [result.name for result in call("torch.max", g, 1).overload.results] == ["values", "indices"]
    assert "other" in call("torch.max", g, g).arguments
    assert "unbiased" in call("torch.std", g, False).arguments
    assert "dim" in call("torch.std", g, 0).arguments


@pytest.mark.parametrize(("args", "kwargs"), [((2, 3), {}), (((2, 3),), {}), (([2, gi0],), {}), ((), {"size": (2, 3)})])
def test_sizes_may_be_spread_or_not(call, args, kwargs):
    bound = call("torch.zeros", *args, **kwargs)
    assert len(bound.arguments["size"]) == 2
    assert judge(bound).results == ("cpu",)


def test_numpy_spellings_and_none_keywords_bind(call):
    assert call("Tensor.sum", g, axis=1, keepdims=True).arguments == {"self": g, "dim": 1, "keepdim": True}
    assert judge(call("torch.zeros", 2, out=None), default="cuda:1").results == ("cuda:1",)


@pytest.mark.parametrize(
    ("args", "kwargs"),
    [((g,), {}), ((g, g, g, g), {}), ((g, g), {"colour": 1}), ((g, g), {"input": g}), ((g, "a"), {})],
)
def test_a_call_that_torch_refuses_does_not_bind(call, args, kwargs):
    assert call("torch.add", *args, **kwargs) is None


def test_device_comes_before_the_default_which_only_factories_follow(call):
    assert judge(call("torch.ones", 2, device="cpu"), "cpu", default="cuda:0").results == ("cpu",)
    assert judge(call("torch.ones", 2), default="cuda:0").results == ("cuda:0",)
    assert judge(call("torch.ones_like", c), default="cuda:0").results == ("cpu",)
    assert judge(call("torch.from_numpy", object()), default="cuda:0").results == ("cpu",)


def test_a_generator_must_match_the_device_type_only(call):
    assert judge(call("torch.randn", 2, generator=gpu_generator, device="cuda:0"), "cuda:0").clash is None
    assert (
        judge(call("torch.randn", 2, generator=cpu_generator), default="cuda:0").clash.slot.param.role is Role.GENERATOR
    )
    assert judge(call("Tensor.uniform_", c, generator=gpu_generator)).clash.other.value == c


def test_members_of_a_list_can_stay_where_they_are(call):
    assert judge(call("torch.broadcast_tensors", g, c)).results == (("cuda:0", "cpu"),)
    assert judge(call("torch.nn.utils.rnn.pad_sequence", [c, g])).results == ("cpu",)


def test_only_one_cpu_scalar_is_excused(call):
    assert judge(call("torch.add", g0, c0, out=g0)).clash is None
    assert judge(call("torch.add", c0, c0, out=g0)).clash


def test_where_runs_beside_its_condition(call):
    assert judge(call("Tensor.where", g0, h, h)).results == ("cuda:1",)
    assert judge(call("Tensor.where", g, h0, g)).clash


def test_an_index_may_be_on_the_cpu(call):
    assert judge(call("Tensor.__getitem__", g, c)).results == ("cuda:0",)
    assert judge(call("Tensor.__getitem__", c, gi0)).results == ("cpu",)
    assert judge(call("Tensor.__getitem__", c, g)).clash
    assert judge(call("Tensor.__getitem__", g, h)).clash


def test_waiting_can_depend_on_an_argument(call):
    def waits(bound):
        return kernel_waits(bound.overload, bound.arguments)

    assert waits(call("Tensor.item", g0))
    assert not waits(call("Tensor.sum", g))
    assert waits(call("torch.nn.functional.one_hot", g))
    assert waits(call("torch.nn.functional.one_hot", g, -1))
    assert not waits(call("torch.nn.functional.one_hot", g, 3))


def test_an_unrelated_argument_does_not_change_a_rule(call):
    for kwargs in ({}, {"size_average": True}):
        assert judge(call("torch.nn.functional.binary_cross_entropy", g0, g0, weight=c0, **kwargs)).clash is None


@pytest.mark.parametrize(("name", "args"), [("torch.nn.functional.huber_loss", (g, g)), ("torch.bernoulli", (g,))])
def test_a_rare_argument_does_not_cost_the_plain_call_its_result(call, name, args):
    bound = call(name, *args)
    assert judge(bound).results == ("cuda:0",)
    assert bound.overload.results[0].place is ResultPlace.COMMON


@pytest.mark.parametrize("name", ["torch.spmm", "torch.dsmm", "torch.hsmm", "torch.smm", "Tensor.smm"])
def test_sparse_products_need_one_device(call, name):
    assert judge(call(name, c, g)).clash
    assert judge(call(name, g, g)).results == ("cuda:0",)


@pytest.mark.parametrize(
    ("name", "before"), [("torch.einsum", ["...,..."]), ("Tensor.kron", []), ("torch.nn.functional.l1_loss", [])]
)
def test_some_operations_excuse_a_cpu_scalar_only_among_scalars(call, name, before):
    assert judge(call(name, *before, g0, c0)).results == ("cuda:0",)
    assert judge(call(name, *before, g, c0)).clash.slot.value == c0
    assert judge(call(name, *before, c0, g)).clash.slot.value == c0


def test_the_legacy_constructor_follows_a_tensor_and_otherwise_its_receiver(call):
    assert judge(call("Tensor.new", g, h)).results == ("cuda:1",)
    assert judge(call("Tensor.new", g, 2, 3)).results == judge(call("Tensor.new", g, [h0])).results == ("cuda:0",)
