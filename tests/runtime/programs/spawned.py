"""Print which of four modules, in the folder given, are checked in a child process."""

import importlib
import multiprocessing
import sys

import torch

import typeddev as td


def is_checked(name):
    try:
        importlib.import_module(name).f(torch.ones(1))
    except td.DeviceError:
        return True
    return False


def report(method):
    print(method, *filter(is_checked, ("kept", "closed", "pending", "plain")), flush=True)


if __name__ == "__main__":
    sys.path.insert(0, sys.argv[1])
    td.install_import_hook(["kept", "pending"])
    importlib.import_module("kept")
    with td.install_import_hook(["closed", "plain"]):
        importlib.import_module("closed")
    for method in ("spawn", "forkserver"):
        child = multiprocessing.get_context(method).Process(target=report, args=(method,))
        child.start()
        child.join()
