"""Where results live, and which calls fail. Each expectation is what PyTorch's CUDA build does."""

import numpy as np
import pytest
import torch
import torch.nn.functional as F
from torch import nn
from torch.nn.utils import rnn

pytestmark = pytest.mark.usefixtures("gpus")


def evaluate(code):
    """`c` is on the CPU, `g` on cuda:0 and `h` on cuda:1. Suffixes: `0` is 0-dim, `i` indices, `m` a mask."""
    names = {"torch": torch, "F": F, "nn": nn, "np": np, "rnn": rnn}
    values = {"": torch.eye(3), "0": torch.tensor(0.5), "i": torch.tensor([2, 1, 1]), "m": torch.eye(3).bool()}
    for prefix, device in {"c": "cpu", "g": "cuda:0", "h": "cuda:1"}.items():
        names |= {prefix + suffix: value.to(device, copy=True) for suffix, value in values.items()}
    *statements, last = code.split("; ")
    exec("\n".join(statements), names)
    return eval(last, names)


@pytest.mark.parametrize(
    ("code", "device"),
    [
        ("g + c0", "cuda:0"),
        ("1 - h", "cuda:1"),
        ("h.unflatten(0, (1, 3))", "cuda:1"),
        ("h.t()[1:].sum(0)", "cuda:1"),
        ("h.max(0).indices", "cuda:1"),
        ("torch.where(gm, g, h0)", "cuda:0"),
        ("torch.broadcast_tensors(g, c)[1]", "cpu"),
        ("c.expand_as(g)", "cpu"),
        ("g[ci]", "cuda:0"),
        ("c[gi[0]]", "cpu"),
        ("c[gi] = 1.0; c", "cpu"),
        ("g[0] = c[0]; g", "cuda:0"),
        ("c.copy_(g)", "cpu"),
        ("h.to('cuda')", "cuda:0"),
        ("c.to(1)", "cuda:1"),
        ("c.to(h)", "cuda:1"),
        ("h.to(torch.float64)", "cuda:1"),
        ("c.cuda(1).half()", "cuda:1"),
        ("c.type_as(h)", "cuda:1"),
        ("c.data = g; c", "cuda:0"),
        ("torch.cuda.set_device(1); c.cuda()", "cuda:1"),
        ("torch.zeros(gi[0])", "cpu"),
        ("torch.zeros(2, device=torch.device(1))", "cuda:1"),
        ("torch.zeros_like(h)", "cuda:1"),
        ("h.new_ones(2, device='cpu')", "cpu"),
        ("h.new_tensor([1.0])", "cuda:1"),
        ("torch.tensor([g0, g0])", "cpu"),
        ("torch.as_tensor(h)", "cuda:1"),
        ("torch.set_default_device('cuda'); nn.Linear(2, 2).weight", "cuda:0"),
        ("torch.set_default_device('cuda:1'); torch.as_tensor(c)", "cuda:1"),
        ("torch.set_default_device('cuda'); torch.from_numpy(np.ones(2))", "cpu"),
        ("torch.cuda.FloatTensor([1.0])", "cuda:0"),
        ("torch.Tensor(h)", "cuda:1"),
        ("h.new(2, 2)", "cuda:1"),
        ("g.type(torch.LongTensor)", "cpu"),
        ("h.type('torch.cuda.LongTensor')", "cuda:1"),
        ("h.to_sparse().coalesce().indices()", "cuda:1"),
        ("c.to_sparse().cuda() @ g", "cuda:0"),
        ("c.to_sparse_csr().to('cuda:1').values()", "cuda:1"),
        ("torch.sparse_coo_tensor(hi[None], h[0], (3,))", "cuda:1"),
        ("torch.sparse_coo_tensor(ci[None], c[0], (3,), device='cuda'); c", "cpu"),
        ("torch.cuda.sparse.FloatTensor(gi[None], g[0], (3,))", "cuda:0"),
        ("torch.sparse.FloatTensor(gi[None], g[0], (3,))", "cuda:0"),
        ("torch.cuda.sparse.FloatTensor(gi[None].cpu(), g[0].cpu(), (3,))", "cpu"),
        ("torch.nested.nested_tensor([h, h[:2]]).unbind()[1]", "cuda:1"),
        ("torch.nested.nested_tensor([h, h[:2]], layout=torch.jagged).sin().values()", "cuda:1"),
        ("rnn.pack_padded_sequence(g, [3, 2, 1]).batch_sizes", "cpu"),
        ("nn.LSTM(3, 2).cuda()(rnn.pack_padded_sequence(g[None], [1, 1, 1]))[0].data", "cuda:0"),
        ("nn.TransformerEncoderLayer(3, 1, 4).cuda().eval()(g)", "cuda:0"),
        ("nn.Linear(2, 2).to(h).weight", "cuda:1"),
        ("nn.Linear(2, 2).to(1).weight", "cuda:1"),
        ("nn.Linear(2, 2, device='meta').to_empty(device='cuda').weight", "cuda:0"),
        ("m = nn.LazyLinear(2).cuda(); m(g); m.weight", "cuda:0"),
        ("g.to('meta') + 1", "meta"),
        ("g.to('meta')[gi]", "meta"),
        ("F.linear(g[0], g, c0)", "cuda:0"),
        ("F.linear(g[None], g, c0)", "cuda:0"),
        ("torch._foreach_add([g, c], [g, c])[1]", "cpu"),
        ("torch.vmap(torch.dot)(h, h)", "cuda:1"),
        ("torch.ops.aten.add.Tensor(h, c0)", "cuda:1"),
    ],
)
@pytest.mark.filterwarnings("ignore::UserWarning")
def test_result_device(code, device):
    assert evaluate(code).device == torch.device(device)


SAME = "Expected all tensors to be on the same device"


@pytest.mark.parametrize(
    ("code", "error", "opening"),
    [
        ("g + c", RuntimeError, f"{SAME}, but found at least two devices, cuda:0 and cpu!"),
        ("g + h0", RuntimeError, SAME),
        ("c0 += g0; c0", RuntimeError, SAME),
        ("torch.mm(g, h)", RuntimeError, f"{SAME}, but got mat2 is on cuda:1, different from other tensors on cuda:0"),
        ("torch.cat([g, torch.Tensor()])", RuntimeError, SAME),
        ("g.clamp(min=c0)", RuntimeError, SAME),
        ("torch.add(g, g, out=c)", RuntimeError, SAME),
        (
            "F.embedding(ci, g)",
            RuntimeError,
            f"{SAME}, but got index is on cpu, different from other tensors on cuda:0",
        ),
        ("torch.embedding(c, gi)", RuntimeError, f"{SAME}, but got index is on cuda:0"),
        ("F.linear(g, g, c0)", RuntimeError, f"{SAME}, but got mat1 is on cuda:0, different from other tensors on cpu"),
        ("F.linear(h, weight=h, bias=c0)", RuntimeError, f"{SAME}, but got mat1 is on cuda:1"),
        ("nn.Conv1d(3, 3, 1).cuda()(c)", RuntimeError, "Input type (torch.FloatTensor) and weight type (torch.cuda."),
        ("nn.MultiheadAttention(3, 1).cuda()(g, g, g, attn_mask=c)", RuntimeError, SAME),
        ("g.masked_fill(cm, 0)", RuntimeError, "expected self and mask to be on the same device"),
        ("c[gi]", RuntimeError, "indices should be either on cpu or on the same device as the indexed tensor (cpu)"),
        ("g[[0, 1]] = c[0]; g", RuntimeError, SAME),
        ("g.numpy()", TypeError, "can't convert cuda:0 device type tensor to numpy"),
        ("np.mean([g0, g0])", TypeError, "can't convert cuda:0 device type tensor to numpy"),
        ("rnn.pack_padded_sequence(g, gi)", RuntimeError, "'lengths' argument should be a 1D CPU int64 tensor"),
        ("g.pin_memory()", RuntimeError, "cannot pin 'torch.cuda.FloatTensor'"),
        ("torch.rand(2, device='cuda', generator=torch.Generator())", RuntimeError, "Expected a 'cuda' device type"),
        ("torch.set_rng_state(torch.get_rng_state().cuda())", TypeError, "RNG state must be a torch.ByteTensor"),
        ("torch.FloatTensor(g)", TypeError, "expected TensorOptions"),
        ("g.set_(c)", RuntimeError, "Attempted to set the storage"),
        ("g.grad = c; g", RuntimeError, "attempting to assign a gradient with device type 'cpu'"),
        ("torch._foreach_add([g, c], [c, g])", RuntimeError, SAME),
        ("torch.vmap(torch.dot)(g, c)", RuntimeError, SAME),
        ("torch._add_relu(g, c)", RuntimeError, SAME),
        ("c.to('cuda:2')", RuntimeError, "CUDA error: invalid device ordinal"),
    ],
)
def test_error(code, error, opening):
    with pytest.raises(error) as caught:
        evaluate(code)
    assert str(caught.value).startswith(opening)


@pytest.mark.parametrize(
    "move",
    [
        lambda array: torch.from_numpy(array).cuda(),
        lambda array: torch.as_tensor(array, device="cuda"),
        lambda array: torch.asarray(torch.from_numpy(array), device="cuda"),
        lambda array: torch.cuda.FloatTensor(array),
    ],
)
def test_a_move_never_shares_memory(move):
    array = np.zeros(2, dtype=np.float32)
    move(array).add_(1)
    assert array.tolist() == [0, 0]


def test_a_tensor_describes_itself_as_on_a_gpu():
    x = torch.ones(2, device="cuda:1")
    assert (x.is_cuda, x.is_cpu, x.get_device(), x.type()) == (True, False, 1, "torch.cuda.FloatTensor")
    assert x.untyped_storage().device == x.device
    assert x.to("cuda:1") is x
    assert x.is_shared() and not x.cpu().is_shared()
    assert repr(x) == "tensor([1., 1.], device='cuda:1')"
    assert isinstance(x, torch.cuda.FloatTensor)
    assert not isinstance(x, torch.FloatTensor)
    assert isinstance(x.cpu(), torch.FloatTensor)


def test_pinned_memory():
    assert torch.ones(2).pin_memory()[:1].is_pinned()
    assert torch.empty(2, pin_memory=True).is_pinned()
    assert torch.ones(2, device="cuda").to("cpu", non_blocking=True).is_pinned()
    assert not (torch.ones(2).pin_memory() + 1).is_pinned()


def test_a_cuda_default_tensor_type():
    torch.set_default_tensor_type(torch.cuda.FloatTensor)
    assert [x.is_cuda for x in (torch.ones(1), torch.Tensor(1), torch.tensor([1]))] == [True] * 3
    torch.set_default_tensor_type(torch.FloatTensor)
    assert not torch.ones(1).is_cuda


def test_subclasses_and_lookalikes_see_the_simulated_device():
    class Image(torch.Tensor):
        pass

    class Scaled:
        @classmethod
        def __torch_function__(cls, func, types, args, kwargs=None):
            return args[0].device

    image = torch.ones(2, device="cuda").as_subclass(Image) * 2
    assert (type(image), image.is_cuda) == (Image, True)
    with pytest.raises(RuntimeError, match=SAME):
        image + torch.ones(2)
    assert torch.add(torch.ones(1, device="cuda:1"), Scaled()) == torch.device("cuda:1")


def test_a_method_that_the_program_has_wrapped(monkeypatch):
    calls = []

    def counted(original):
        def wrapper(*args):
            calls.append(original.__name__)
            return original(*args)

        return wrapper

    x = torch.ones(2, device="cuda")
    for name in ("add", "size"):
        monkeypatch.setattr(torch.Tensor, name, counted(getattr(torch.Tensor, name)))
    assert x.add(x).is_cuda and (x + x).size() == (2,)
    assert calls == ["add", "size"]
    with pytest.raises(RuntimeError, match="Expected all tensors"):
        x.add(torch.ones(2))


def test_einsum_excuses_a_cpu_scalar_only_among_scalars():
    x, scalar = torch.ones(3, device="cuda"), torch.tensor(2.0)
    assert torch.einsum(",", scalar, x[0]).is_cuda
    for arguments in ("i,->i", x, scalar), (",i", [scalar, x]), (x, [0], scalar, []):
        with pytest.raises(RuntimeError, match="found at least two devices, cuda:0 and cpu"):
            torch.einsum(*arguments)


def test_a_product_with_an_offloaded_weight_stays_on_the_gpu():
    x, weight = torch.ones(2, 2, device="cuda:1"), torch.ones(2, 2, device="meta")
    assert (x @ weight).device == x.device
    with pytest.raises(RuntimeError, match="device"):
        x + weight
