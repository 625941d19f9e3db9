"""Autograd, optimizers, mixed precision, checkpoints and DataParallel."""

import copy
import io
import pickle

import pytest
import torch
import torch.nn.functional as F
from torch import nn
from torch.utils.checkpoint import checkpoint

pytestmark = pytest.mark.usefixtures("gpus")


def leaf(device, shape=(2,)):
    return torch.ones(shape, device=device, requires_grad=True)


def train(device, make_optimizer):
    torch.manual_seed(0)
    model = nn.Sequential(nn.Linear(4, 8), nn.BatchNorm1d(8), nn.Dropout(), nn.Linear(8, 1)).to(device)
    optimizer = make_optimizer(model.parameters())
    for _ in range(3):
        optimizer.zero_grad()
        loss = model(torch.randn(6, 4, device=device)).square().mean()
        loss.backward()
        nn.utils.clip_grad_norm_(model.parameters(), 1.0)
        optimizer.step()
    return loss.item()


@pytest.mark.parametrize("name", ["SGD", "Adam", "AdamW", "Adagrad", "RMSprop", "NAdam", "RAdam", "ASGD", "Adafactor"])
def test_training_gives_the_values_that_the_cpu_does(name):
    optimizer = getattr(torch.optim, name)
    assert train("cuda:1", optimizer) == pytest.approx(train("cpu", optimizer), rel=1e-4)


@pytest.mark.parametrize("option", ["fused", "capturable"])
@pytest.mark.filterwarnings("ignore:This instance was constructed with capturable")
def test_optimizers_that_only_a_gpu_has(option):
    loss = train("cuda", lambda parameters: torch.optim.Adam(parameters, **{option: True}))
    assert loss == pytest.approx(train("cpu", torch.optim.Adam), rel=1e-4)


def test_moving_a_model_after_a_step_strands_the_optimizers_state():
    model = nn.Linear(2, 2)
    optimizer = torch.optim.Adam(model.parameters())
    model(torch.ones(2)).sum().backward()
    optimizer.step()
    assert model.cuda().weight.grad.is_cuda
    with pytest.raises(RuntimeError, match="Tensors of the same index must be on the same device"):
        optimizer.step()


def test_gradients_return_to_each_leafs_device():
    c, g, h = leaf("cpu"), leaf("cuda:0"), leaf("cuda:1")
    total = c.cuda() + g + h.cuda()
    gradients = torch.autograd.grad(total, (c, g, h), torch.ones(2, device="cuda"), retain_graph=True)
    total.backward(torch.ones(2, device="cuda"))
    assert [x.device for x in gradients] == [x.grad.device for x in (c, g, h)] == [x.device for x in (c, g, h)]


def test_a_root_gradient_must_be_on_its_device_unless_0_dim():
    leaf("cuda").sum().backward(torch.tensor(1.0))
    with pytest.raises(RuntimeError, match="invalid gradient at index 0 - expected device cuda:0 but got cpu"):
        (leaf("cuda") * 2).backward(torch.ones(2))


def test_hooks_see_gradients_on_their_device():
    layer, seen = nn.Linear(2, 2), []
    layer.weight.register_hook(lambda gradient: seen.append(gradient.device))
    layer.register_full_backward_hook(lambda _, inputs, outputs: seen.extend([inputs[0].device, outputs[0].device]))
    output = layer.to(1)(leaf("cuda:1"))
    output.grad_fn.register_prehook(lambda gradients: seen.append(gradients[0].device))
    (output * 2).sum().backward()
    assert seen == [torch.device("cuda:1")] * 4


def test_a_hook_may_not_change_the_device():
    x = leaf("cuda")
    x.register_hook(lambda gradient: gradient.cpu())
    with pytest.raises(RuntimeError, match="has changed the type of value"):
        x.sum().backward()


@pytest.mark.parametrize(
    ("backward", "words"),
    [(lambda gradient: gradient * torch.ones(2), "same device"), (lambda gradient: gradient.cpu(), "invalid gradient")],
)
def test_a_custom_backward_is_checked(backward, words):
    class Custom(torch.autograd.Function):
        @staticmethod
        def forward(ctx, x):
            return x.clone()

        @staticmethod
        def backward(ctx, gradient):
            return backward(gradient)

    with pytest.raises(RuntimeError, match=words):
        Custom.apply(leaf("cuda")).cpu().sum().backward()


@pytest.mark.parametrize("use_reentrant", [True, False])
@pytest.mark.parametrize("has_own_stream", [True, False])
def test_checkpointing_recomputes_the_same_values(use_reentrant, has_own_stream):
    if has_own_stream:
        torch.cuda.manual_seed(5)
    x = leaf("cuda", (64,))
    y = checkpoint(lambda x: F.dropout(x * torch.ones_like(x)).relu(), x, use_reentrant=use_reentrant)
    y.sum().backward()
    assert torch.equal(x.grad, y)


def test_activations_can_be_kept_on_the_cpu():
    x = leaf("cuda")
    with torch.autograd.graph.save_on_cpu(pin_memory=True):
        y = x.exp()
    assert y.grad_fn._saved_result.is_cuda
    y.sum().backward()
    assert torch.equal(x.grad, y)


def test_function_transforms():
    x = torch.ones(3, 2, device="cuda:1")
    assert torch.vmap(torch.func.grad(lambda row: (row * torch.ones_like(row)).sum()))(x).device == x.device
    assert torch.func.jacfwd(torch.sin)(x[0]).device == torch.func.jacrev(torch.sin)(x[0]).device == x.device
    assert torch.func.functionalize(lambda x: x.clone().add_(1))(x).device == x.device
    assert torch.autograd.gradcheck(torch.sin, x.double().requires_grad_())


def test_autocast_has_cudas_dtypes_and_leaves_the_cpu_alone():
    g, c = torch.ones(2, 2, device="cuda"), torch.ones(2, 2)
    with torch.autocast("cuda"):
        half = F.linear(g, g)
        results = half, half.sum(), F.softmax(half, 0), F.layer_norm(half, (2,)), half.relu(), c @ c
        with pytest.raises(RuntimeError, match="unsafe to autocast"):
            F.binary_cross_entropy(g, g)
    assert [x.dtype == torch.float16 for x in results] == [True, False, False, False, True, False]
    with torch.autocast("cpu"):
        assert ((g @ g).dtype, (c @ c).dtype) == (torch.float32, torch.bfloat16)


def test_under_autocast_a_function_is_still_judged_by_its_own_rule():
    with torch.autocast("cuda"), pytest.raises(RuntimeError, match=r"functional\.cross_entropy at(?s:.*)target: cpu"):
        F.cross_entropy(torch.ones(2, device="cuda"), torch.tensor(1))


@pytest.mark.parametrize("fused", [False, True])
def test_the_grad_scaler_skips_a_step_that_overflows(fused):
    layer = nn.Linear(2, 2).cuda()
    optimizer, scaler = torch.optim.Adam(layer.parameters(), fused=fused), torch.amp.GradScaler(init_scale=2.0**16)
    moved = []
    for _ in range(2):
        before = layer.weight.clone()
        optimizer.zero_grad()
        with torch.autocast("cuda"):
            scaler.scale(layer(torch.ones(2, device="cuda")).sum()).backward()
        scaler.step(optimizer)
        scaler.update()
        moved.append(not torch.equal(before, layer.weight))
    assert (moved, scaler.get_scale()) == ([False, True], 2.0**15)


@pytest.mark.parametrize("is_zip", [True, False])
@pytest.mark.parametrize(
    ("location", "expected"),
    [
        (None, ["cpu", "cuda:1"]),
        ("cpu", ["cpu", "cpu"]),
        ("cuda", ["cuda:0"] * 2),
        ({"cuda:1": "cuda:0"}, ["cpu", "cuda:0"]),
    ],
)
def test_saving_and_loading(is_zip, location, expected):
    file = io.BytesIO()
    torch.save([torch.ones(2), torch.arange(3, device="cuda:1")[1:]], file, _use_new_zipfile_serialization=is_zip)
    file.seek(0)
    loaded = torch.load(file, map_location=location, weights_only=is_zip)
    assert ([str(x.device) for x in loaded], loaded[1].tolist()) == (expected, [1, 2])


def test_copies_keep_their_device():
    model = nn.Linear(2, 2).to("cuda:1")
    for twin in (copy.deepcopy(model), pickle.loads(pickle.dumps(model))):
        assert torch.equal(twin.weight, model.weight)
        assert twin.weight.data_ptr() != model.weight.data_ptr()


def test_data_parallel():
    layer, x = nn.Linear(2, 1).cuda(), torch.ones(4, 2)
    output = nn.DataParallel(layer)(x)
    output.sum().backward()
    assert torch.equal(output, layer(x.cuda()))
    assert torch.equal(layer.weight.grad, torch.full((1, 2), 4.0, device="cuda:0"))


def test_data_parallel_leaves_a_plain_attribute_on_the_first_gpu():
    class Shifted(nn.Linear):
        def forward(self, x):
            return super().forward(x) + self.shift

    layer = Shifted(2, 2).cuda()
    layer.shift = torch.ones(2, device="cuda")
    with pytest.raises(RuntimeError, match=r"(?s)in replica 1.*cuda:1 and cuda:0"):
        nn.DataParallel(layer)(torch.ones(4, 2))


@pytest.mark.parametrize("foreach", [False, True])
def test_an_optimizer_is_still_checked_once_it_has_its_state(foreach):
    weight = torch.nn.Parameter(torch.ones(2, device="cuda:1"))
    optimizer = torch.optim.Adam([weight], foreach=foreach)
    for _ in range(2):
        optimizer.zero_grad()
        weight.square().sum().backward()
        optimizer.step()
        assert weight.grad.device == weight.device
    optimizer.state[weight]["exp_avg"] = torch.zeros(2)
    with pytest.raises(RuntimeError, match="same device"):
        optimizer.step()
