"""Run `cases/libraries.txt` with the real libraries, on PyTorch's CUDA build. conformance/README.md has the command.

A program with an error must fail, for its devices, and any other must pass. Words after the command pick programs.
"""

import contextlib
import io
import os
import re
import sys
import tempfile

import torch.distributed as dist
from torch.utils._python_dispatch import _disable_current_modes

from conformance.libraries import values
from tests.checker import casebook


def main(words):
    os.environ.update(HF_HUB_OFFLINE="1", USE_HUB_KERNELS="NO", GLOO_SOCKET_IFNAME="lo", MPLBACKEND="agg")
    cases = [case for case in casebook.load() if case.name.startswith("libraries: ")]
    cases = [case for case in cases if not words or any(word in case.name for word in words)]
    wrong = 0
    with tempfile.TemporaryDirectory() as folder, contextlib.chdir(folder):
        for case in cases:
            # The oracle works out values on the CPU, which a group for GPUs alone refuses.
            mode = _disable_current_modes() if '"cuda:fake"' in case.text else contextlib.nullcontext()
            with mode, contextlib.redirect_stdout(io.StringIO()), contextlib.redirect_stderr(io.StringIO()):
                ending = casebook.ending(case, folder)
            values.forget_global_state()
            if dist.is_initialized():
                dist.destroy_process_group()
            must_fail = case.errors or case.assumptions
            if not (ending and re.search("device|cuda|CPU|cpu", ending[2]) if must_fail else ending is None):
                wrong += 1
                print(f"{case.name}: {ending or 'it passes'}", flush=True)
    print(f"{len(cases) - wrong} of {len(cases)} programs end as marked")
    return int(bool(wrong))


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))
