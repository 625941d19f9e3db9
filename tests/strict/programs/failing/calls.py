"""Methods, functions, properties and tuple results carry their device."""

import typeddev.strict as ts
import typeddev.strict.nn.functional as F
from typeddev.strict import cpu, cuda, linalg

gpu = ts.eye(3, device=cuda(0))
host = ts.eye(3, device=cpu())
gpu_index, host_index = gpu.argmax(0), host.argmax(0)

gpu.matmul(host)  # error
gpu.masked_fill(host > 0, 0.0)  # error
gpu.index_select(0, host_index)  # error
gpu.T + host.mT  # error
gpu.max(dim=0).values + host  # error
gpu.topk(1)[0] + host  # error
gpu.chunk(3)[0] + host  # error
next(iter(gpu)) + host  # error
gpu.new_zeros(3) + host  # error
host.new_zeros(3, device=gpu.device) + host  # error
host.type_as(gpu) + host  # error
host.to(gpu) + host  # error
host.cuda() + host  # error
gpu.cpu() + gpu  # error
gpu.to(ts.float16) + host  # error

ts.add(gpu, host)  # error
ts.add(gpu, gpu, out=host)  # error
ts.where(host > 0, gpu, gpu)  # error
ts.einsum("ij,jk->ik", gpu, host)  # error
ts.cat([gpu, host])  # error, which ty misses
ts.stack([gpu.sum(), host.sum()])  # error, which ty misses
ts.cat([gpu, gpu]) @ host  # error
ts.zeros_like(gpu, device=cpu()) + gpu  # error
F.linear(gpu, gpu, host[0])  # error
F.cross_entropy(gpu, host_index)  # error
F.embedding(host_index, gpu)  # error
F.relu(gpu) + host  # error
linalg.solve(gpu, host)  # error
linalg.qr(gpu).Q + host  # error
ts.special.expit(gpu) + host  # error
ts.fft.fft(gpu) + host  # error

host[gpu_index]  # error
host[:, gpu_index]  # error
gpu[host_index] + host  # error
gpu[gpu_index] = host  # error
gpu[[0, 1, 2]] = host  # error
gpu.grad = host  # error

gpu.numpy()  # error
gpu.detach().sum().numpy()  # error
gpu.pin_memory()  # error
