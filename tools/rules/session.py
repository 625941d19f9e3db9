"""What the commands share: choosing entries, and preparing the process so that measurements repeat exactly."""

import argparse
import os
import random
import warnings

import torch
import torch.backends.opt_einsum  # torch 2.6 does not import it by itself

from tools.releases import MEASURED, installed_release
from tools.rules.harvest import pool
from tools.rules.surface import lookup
from tools.rules.trial import is_oracle


def command_line(description: str | None) -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(description=description)
    parser.add_argument("names", nargs="*", metavar="NAME", help='these entries, such as "torch.add" (default: all)')
    parser.add_argument("--sample", type=int, default=0, metavar="N", help="N entries drawn at random, and those named")
    parser.add_argument("--seed", type=int, default=0, help="for everything that is drawn at random")
    return parser


def choose(parser: argparse.ArgumentParser, options: argparse.Namespace, known: list[str]) -> list[str]:
    if unknown := ", ".join(sorted(set(options.names) - set(known))):
        parser.error(f'cannot measure {unknown}. Names look like "torch.add", "Tensor.add" and "Linear"')
    if not 0 <= options.sample <= len(known):
        parser.error(f"--sample must be between 1 and {len(known)}")
    chosen = {*options.names, *random.Random(options.seed).sample(known, options.sample)}
    return [name for name in known if name in chosen or not chosen]


def is_installed(name: str) -> bool:
    """Whether this torch has an operation. The table also describes those of other releases."""
    try:
        lookup(name)
    except AttributeError:
        return False
    return True


def prepare() -> None:
    if torch.version.cuda is None or installed_release() not in MEASURED:
        raise SystemExit(f"This is torch {torch.__version__}. Run the command with conformance/oracle/python")
    make_repeatable()


def make_repeatable() -> None:
    if is_oracle():
        # Kernels write nothing, so a reused block would hand one call's leftovers to the next. A fresh one holds zeros.
        os.environ["PYTORCH_NO_CUDA_MEMORY_CACHING"] = "1"
    warnings.simplefilter("ignore")
    # Neither the processor nor an optional package may choose the path that a call takes.
    torch.backends.opt_einsum.enabled = False
    torch.backends.mkldnn.enabled = False  # type: ignore[assignment]
    pool()
