"""The releases of torch that the generated files describe."""

import torch

MEASURED = ("2.13", "2.14", "2.15", "2.16")
# Each release declares other signatures, so only this one gives the committed stubs.
STUBS = "2.13"


def installed_release() -> str:
    return ".".join(torch.__version__.split(".")[:2])
