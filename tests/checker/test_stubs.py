"""What a stub's signatures mean, as docs/stubs.md lists it, and which process groups refuse CPU tensors."""

import textwrap

import pytest

from typeddev._checker.project import Project

VENDOR = """
from collections.abc import Iterator, Sequence
from typing import Any, Generic, Literal, overload
from numpy.typing import ArrayLike, NDArray
from torch import nn
from typing_extensions import TypeVar
from typeddev import Cpu, Cuda, Dev, Device, Scalar, Tensor
from .parts import part as part

T = TypeVar("T")
Out = TypeVar("Out", default=Cpu)
table: Tensor[Cpu]

def scale(x: Tensor[Dev], by: Tensor[Dev] | Scalar[Cpu]) -> Tensor[Dev]: ...
def pick(x: Tensor[Dev], index: Tensor[Dev] | Tensor[Cpu]) -> Tensor[Dev]: ...
def plot(*values: Tensor[Cpu] | Sequence[Tensor[Cpu]] | ArrayLike) -> None: ...
def kernel(x: Tensor[Cuda]) -> None: ...
def total(x: Tensor[Dev]) -> Tensor[Dev] | Scalar[Dev]: ...
def entry() -> Tensor[Cuda] | Any: ...
def array() -> NDArray[Any]: ...
def same(x: T) -> T: ...
def pixels(picture: Tensor[Out] | str) -> Tensor[Out]: ...
@overload
def load(*, where: Literal["host"]) -> Tensor[Cpu]: ...
@overload
def load(**options: Any) -> Any: ...
def tokenize(text: str) -> Batch[Cpu]: ...

class Batch(Generic[Dev]):
    mask: Tensor[Dev]
    def to(self, device: Device[T]) -> Batch[T]: ...
    def __getitem__(self, key: str) -> Tensor[Dev]: ...
    def __iter__(self) -> Iterator[Tensor[Dev]]: ...

class Encoder(nn.Module, Generic[Dev]):
    def forward(self, tokens: Tensor[Dev], **options: Any) -> Tensor[Dev]: ...

class Flip(nn.Module):
    def forward(self, x: Tensor[Dev]) -> Tensor[Dev]: ...

class Samples:
    def __getitem__(self, index: int) -> Tensor[Cpu]: ...

class Tokenizer:
    def __call__(self, text: str) -> Batch[Cpu]: ...

class Engine(Generic[Dev]):
    device: Device[Dev]
    @overload
    def __init__(self: Engine[Cpu], *, cpu: Literal[True]) -> None: ...
    @overload
    def __init__(self) -> None: ...
    def step(self, batch: Tensor[Dev], *, hidden: Tensor[Dev] = ...) -> Any: ...
"""
FILES = {
    "vendor/__init__.pyi": VENDOR,
    "vendor/parts.pyi": "from typeddev import Cpu, Tensor\ndef part() -> Tensor[Cpu]: ...\n",
    "vendor/constants.pyi": "from typeddev import Cpu, Tensor\ndef __getattr__(name: str) -> Tensor[Cpu]: ...\n",
    "einops.pyi": "from typeddev import Cpu, Tensor\ndef asnumpy(tensor: Tensor[Cpu]) -> None: ...\n",
}
START = "import einops, torch, vendor\ncpu, gpu = torch.ones(3), torch.ones(3, device='cuda')\n"
MISMATCH, NEEDS_CPU = "device-mismatch", "device-needs-cpu"


@pytest.fixture
def codes(tmp_path):
    for name, text in FILES.items():
        (tmp_path / "stubs" / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / "stubs" / name).write_text(text)

    def check(source):
        (tmp_path / "main.py").write_text(source)
        result = Project(stub_paths=[tmp_path / "stubs"]).check(str(tmp_path / "main.py"))
        assert not (result.unreadable or result.internal_errors or result.broken_stubs)
        return [finding.code for finding in result.findings if not finding.opt_in]

    return check


@pytest.mark.parametrize(
    ("wrong", "right", "code"),
    [
        ("vendor.scale(gpu, cpu)", "vendor.scale(gpu, cpu.sum()); vendor.scale(gpu, by=2)", MISMATCH),
        ("vendor.pick(cpu, gpu)", "vendor.pick(gpu, cpu)", MISMATCH),
        ("vendor.plot(cpu, [gpu])", "vendor.plot(cpu, [cpu], 'o')", NEEDS_CPU),
        ("vendor.kernel(cpu)", "vendor.kernel(gpu)", MISMATCH),
        ("vendor.total(gpu).numpy()", "gpu + vendor.total(cpu)", NEEDS_CPU),
        ("gpu + torch.from_numpy(vendor.array())", "cpu + torch.from_numpy(vendor.array())", MISMATCH),
        ("cpu + vendor.entry()", "vendor.plot(vendor.entry())", MISMATCH),
        ("gpu + vendor.same([cpu])[0]", "gpu + vendor.same(gpu)", MISMATCH),
        ("gpu + vendor.pixels('a.png')", "gpu + vendor.pixels(gpu)", MISMATCH),
        ("gpu + vendor.load(where='host')", "gpu + vendor.load(where='near'); vendor.load(where=input())", MISMATCH),
        ("vendor.Encoder()(gpu)", "vendor.Encoder().cuda()(gpu)", MISMATCH),
        ("cpu + vendor.Flip()(gpu)", "flip = vendor.Flip(); flip(cpu); flip(gpu)", MISMATCH),
        ("gpu + vendor.tokenize('a').mask", "b = vendor.tokenize('a'); b.to('cuda'); gpu + b.mask", MISMATCH),
        ("vendor.Encoder().cuda()(**vendor.tokenize('a'))", "vendor.Encoder()(**vendor.tokenize('a'))", MISMATCH),
        ("[gpu + x for x in vendor.tokenize('a')]", "[cpu + x for x in vendor.tokenize('a')]", MISMATCH),
        ("gpu + next(iter(torch.utils.data.DataLoader(vendor.Samples())))", "cpu + vendor.Samples()[0]", MISMATCH),
        ("cpu.to(vendor.Engine().device).numpy()", "cpu.to(vendor.Engine(cpu=True).device).numpy()", NEEDS_CPU),
        ("gpu + vendor.table", "cpu + vendor.table", MISMATCH),
        ("gpu + vendor.constants.anything", "gpu + vendor.anything()", MISMATCH),
        ("gpu + vendor.part()", "cpu + vendor.parts.part()", MISMATCH),
        ("torch.distributed.all_gather([cpu], gpu)", "torch.distributed.all_gather([gpu], gpu)", MISMATCH),
        ("einops.asnumpy(gpu)", "einops.asnumpy(cpu)", NEEDS_CPU),
        ("gpu + einops.repeat(cpu, 'n -> 2 n')", "gpu + einops.repeat(gpu, 'n -> 2 n')", MISMATCH),
        ("def f(t: vendor.Tokenizer): t('a').mask + gpu.cuda()", "def f(t): t('a').mask + gpu.cuda()", MISMATCH),
    ],
)
def test_a_signature(codes, wrong, right, code):
    assert codes(START + wrong) == [code]
    assert codes(START + right) == []


@pytest.mark.parametrize(
    ("method", "found"),
    [
        ("step(self, x): x.numpy()", [NEEDS_CPU]),
        ("step(self, x, hidden=None): hidden + torch.ones(3)", [MISMATCH]),
        ("step(self, x): x + torch.ones(3, device=self.device)", []),
        ("other(self, x): x.numpy()", []),
        ("other(self): torch.ones(3, device=self.device).numpy()", [NEEDS_CPU]),
    ],
)
def test_a_subclass_takes_what_its_base_declares(codes, method, found):
    assert codes(f"import torch, vendor\nclass Mine(vendor.Engine):\n    def {method}\n") == found


@pytest.mark.parametrize(
    ("body", "is_refused"),
    [
        ("dist.all_reduce(t)", False),
        ("dist.init_process_group(); dist.broadcast(t, src=0, group=dist.group.WORLD)", True),
        ("dist.init_process_group(); dist.send(t, 1, dist.new_group([0, 1]))", True),
        ("dist.all_reduce(t, group=dist.new_group(backend='nccl'))", True),
        ("dist.init_process_group(); dist.all_reduce(t)", True),
        ("dist.init_process_group(dist.Backend.NCCL); dist.all_reduce(given.cpu())", True),
        ("dist.init_process_group('nccl'); dist.new_group(backend='gloo'); dist.all_reduce(t)", True),
        ("dist.all_reduce(t.cuda()); dist.all_reduce(given)", False),
        ("dist.all_reduce(given.cpu())", False),
        ("dist.all_reduce(t, group=given)", False),
        ("dist.all_reduce(t, **given)", False),
        ("dist.init_process_group('gloo'); dist.all_reduce(t)", False),
        ("dist.init_process_group('cpu:gloo,cuda:nccl'); dist.all_reduce(t)", False),
        ("dist.init_process_group('nccl'); dist.all_reduce(t, group=dist.new_group(backend=dist.Backend.GLOO))", False),
        ("dist.init_process_group('gloo' if given else 'nccl'); dist.all_reduce(t)", False),
        ("dist.all_reduce(t.cuda() if dist.get_backend() == 'nccl' else t)", False),
        ("dist.all_reduce(t.cuda() if torch.cuda.is_available() else t)", False),
        ("dist.all_gather_object([None], t); dist.broadcast_object_list([t])", False),
    ],
)
def test_a_cpu_tensor_in_a_collective(codes, body, is_refused):
    source = f"""
        import torch, torch.distributed as dist
        def agree(given):
            t = torch.tensor(3)
            {body}
    """
    assert codes(textwrap.dedent(source)) == [MISMATCH] * is_refused


def test_no_call_of_a_distribution_contradicts_the_cuda_build(oracle):
    done = oracle("-m", "conformance.libraries", "torch.distributions", values=True)
    assert done.returncode == 0, done.stdout + done.stderr


@pytest.mark.parametrize(("release", "size", "count"), [("2.13", "(2, 2, 2)", 1), ("2.13", "1", 0), ("2.16", "2", 0)])
def test_a_kernel_that_only_some_calls_need(report, tmp_path, release, size, count):
    (tmp_path / "site/torch").mkdir(parents=True)
    (tmp_path / "site/torch/version.py").write_text(f"__version__ = '{release}.0'")
    source = f"import torch\ntorch.nn.functional.adaptive_avg_pool3d(torch.ones(1, 4, 4, 4, device='mps'), {size})"
    findings = report(source, installed=[tmp_path / "site"], backends=["mps"]).findings
    assert [each.code for each in findings if not each.opt_in] == ["device-unsupported"] * count


@pytest.mark.parametrize(("base", "codes"), [("nn.Module", []), ("object", ["device-unproved"])])
def test_an_installed_module_without_a_stub_has_the_default_signature(report, tmp_path, base, codes):
    (tmp_path / "site/timm").mkdir(parents=True)
    (tmp_path / "site/timm/__init__.py").write_text("from timm.layers import Mlp")
    (tmp_path / "site/timm/layers.py").write_text(f"from torch import nn\nclass Mlp({base}):\n    def forward(x): ...")
    source = """
import timm, torch
from typeddev import Dev, Tensor
class Block(torch.nn.Module):
    def __init__(self):
        super().__init__()
        self.mlp = timm.Mlp()
    def forward(self, x: Tensor[Dev]) -> None:
        self.mlp(x)
"""
    assert [each.code for each in report(source, installed=[tmp_path / "site"]).findings] == codes
