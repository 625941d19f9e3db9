"""Every operator refuses two devices, whichever side each is on."""
# ruff: noqa: B015

from typeddev.strict import arange, cpu, cuda, ones

arange(10, device=cuda(0)) + arange(10, device=cpu())  # error

gpu = ones(3, 3, device=cuda(0))
host = ones(3, 3, device=cpu())
gpu_bits, host_bits = gpu.long(), host.long()

host + gpu  # error
gpu - host  # error
host * gpu  # error
gpu / host  # error
host // gpu  # error
gpu % host  # error
host**gpu  # error
gpu @ host  # error
host @ gpu  # error
gpu_bits & host_bits  # error
host_bits | gpu_bits  # error
gpu_bits ^ host_bits  # error
host_bits << gpu_bits  # error
gpu_bits >> host_bits  # error
gpu < host  # error
host <= gpu  # error
gpu > host  # error
host >= gpu  # error
gpu == host  # error, which ty misses
gpu != host  # error, which ty misses
(gpu == host).sum()  # error
host in gpu  # error
-gpu + abs(host)  # error
2 * gpu + 2**host  # error

gpu += host  # error
gpu = ones(3, 3, device=cuda(0))
gpu /= host  # error
gpu = ones(3, 3, device=cuda(0))
gpu **= host  # error
gpu = ones(3, 3, device=cuda(0))
gpu_bits |= host_bits  # error

# Only a CPU scalar is excused, and only where torch excuses it.
host + gpu.sum()  # error
gpu.sum() * host  # error
gpu + host.sum(0)  # error
gpu.clamp(min=host.sum())  # error
host.sum().add_(gpu.sum())  # error
