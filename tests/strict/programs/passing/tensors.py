"""The types that checkers infer. Run, `on_gpu` and `on_host` compare them with the real devices."""

from typing import Literal, assert_type

import numpy as np
import torch

import typeddev.strict as ts
import typeddev.strict.nn.functional as F
from typeddev.strict import Cpu, Cuda, Device, Scalar, Tensor, cpu, cuda, linalg


def on_gpu(*tensors: Tensor[Cuda]) -> None:
    assert all(tensor.is_cuda for tensor in tensors)


def on_host(*tensors: Tensor[Cpu]) -> None:
    assert all(tensor.is_cpu for tensor in tensors)


gpu = assert_type(ts.eye(3, device=cuda(0)), Tensor[Cuda])
host = assert_type(ts.eye(3, device=cpu()), Tensor[Cpu])
gpu_index, host_index = gpu.argmax(0), host.argmax(0)

# Devices and moves
assert_type(gpu.device, Device[Cuda])
on_gpu(ts.zeros(3, device=gpu.device), ts.zeros(3, device=gpu), ts.from_numpy(np.ones(3), device=cuda()))
on_gpu(host.cuda(), host.to(cuda(1)), host.to(gpu), host.to("cuda"), host.type_as(gpu), ts.move_like(host, gpu))
on_gpu(gpu.to(ts.float16), gpu.to(dtype=ts.int64), gpu.half(), gpu.type(ts.int32), gpu.new_ones(2))
on_host(gpu.cpu(), gpu.to(cpu(), ts.float64), gpu.to("cpu"), gpu.new_ones(2, device=cpu()))
second: Tensor[Cuda[Literal[1]]] = ts.ones(3, device=cuda(1))
gpu.cpu().numpy()
gpu.numpy(force=True)

# The door in, and the way out
assert_type(ts.assert_device(torch.ones(3), Cpu), Tensor[Cpu])
assert_type(ts.assert_device(torch.ones(3).cuda(), Cuda), Tensor[Cuda])
assert_type(ts.assert_device(torch.ones(3).cuda(), gpu.device), Tensor[Cuda])
assert_type(torch.relu(gpu), torch.Tensor)

# Operators
assert_type(gpu + gpu, Tensor[Cuda])
assert_type(gpu == gpu, Tensor[Cuda])
on_gpu(2 * gpu, 1 - gpu, gpu / 2, 2**gpu, gpu**2, 1 / gpu, gpu // 2, 5 % gpu, -gpu, +gpu, abs(gpu), gpu @ gpu)
on_gpu(~(gpu > 0) & (gpu <= 1), gpu_index << 1, 1 ^ gpu_index, gpu != 0)
total = ts.zeros(3, 3, device=cuda())
total += gpu
total *= 2
total /= host.sum()
total **= 2
on_gpu(total, total.add_(1).clamp_(0, 1), total.copy_(host))

# Scalars
assert_type(gpu.sum(), Scalar[Cuda])
assert_type(gpu.sum(0), Tensor[Cuda])
assert_type(ts.mean(host), Scalar[Cpu])
assert_type(gpu * host.sum(), Tensor[Cuda])
assert_type(host.sum() * gpu, Tensor[Cuda])
assert_type(host.sum() + gpu.sum(), Scalar[Cuda])
assert_type(gpu.sum() + host.sum(), Scalar[Cuda])
assert_type(ts.mul(host.sum(), gpu), Tensor[Cuda])
assert_type((gpu.sum() / 2).sqrt().cpu(), Scalar[Cpu])
assert_type(F.mse_loss(gpu, gpu), Scalar[Cuda])
assert_type(F.mse_loss(gpu, gpu, reduction="none"), Tensor[Cuda])
on_gpu(ts.where(gpu > 0, gpu, host.sum()), ts.where(gpu > 0, 1.0, 0.0), gpu.masked_fill(gpu > 0, host.sum()))
loss = F.cross_entropy(gpu, gpu_index)
loss = loss / 4 + gpu.mean()
assert loss.ndim == 0

spectrum = ts.fft.fft(host)
spectrum.real = host

# Indexing
on_gpu(gpu[0], gpu[1:, None, ...], gpu[gpu_index], gpu[host_index], gpu[host > 0], gpu[[0, 1]], gpu[:, gpu_index])
on_host(host[gpu_index.max()], host[np.arange(2)])
total[0] = host[0]
total[gpu_index] = gpu
total[host_index] = 1.0
total[gpu > 0] = host.sum()

# Tuples and sequences
values, indices = gpu.max(dim=0)
assert_type(values, Tensor[Cuda])
on_gpu(indices, gpu.sort().values, ts.topk(gpu, 1).indices, *gpu.chunk(3), *gpu.split(1), *gpu.unbind(), *gpu)
on_gpu(gpu.unique(), *gpu.unique(return_counts=True), *ts.meshgrid(gpu[0], gpu[1], indexing="ij"))
on_gpu(ts.cat([gpu, gpu]), ts.stack((gpu, gpu)), ts.stack([row.sum() for row in gpu]))
on_gpu(gpu.T, gpu.mT, gpu.data, gpu.view(9), gpu.expand_as(host), ts.einsum("ij,jk->ik", gpu, gpu))

# The other namespaces
on_gpu(F.softmax(gpu, dim=-1), F.linear(gpu, gpu), F.layer_norm(gpu, (3,)), F.pad(gpu, (1, 1)), F.gelu(gpu))
on_gpu(linalg.norm(gpu), linalg.vector_norm(gpu, dim=0), linalg.cross(gpu, gpu), ts.special.expit(gpu))
on_host(linalg.inv(host), linalg.svd(host).S, linalg.qr(host)[1], ts.fft.rfft(host))
