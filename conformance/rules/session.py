"""Prepare a process on the oracle so that its measurements repeat exactly."""

import os
import warnings

import torch

from conformance.rules.harvest import pool

MEASURED_TORCH = "2.13."


def prepare() -> None:
    if torch.version.cuda is None or not torch.__version__.startswith(MEASURED_TORCH):
        raise SystemExit(f"This is torch {torch.__version__}. Run the command with conformance/oracle/python")
    # Kernels write nothing, so a reused block would hand one call's leftovers to the next. A fresh one holds zeros.
    os.environ["PYTORCH_NO_CUDA_MEMORY_CACHING"] = "1"
    warnings.simplefilter("ignore")
    torch.backends.mkldnn.enabled = False  # type: ignore[assignment]
    pool()
