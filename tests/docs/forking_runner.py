"""Run each script named on standard input in a fork, so that torch is imported once and no state is shared."""

import os
import runpy
import signal
import sys
import traceback

import torch._dynamo  # noqa: F401  (optimizers import it)

for line in sys.stdin:
    script = line.strip()
    if (child := os.fork()) == 0:
        signal.alarm(120)
        os.chdir(os.path.dirname(script))
        log = os.open("output.log", os.O_WRONLY | os.O_CREAT)
        os.dup2(log, 1)
        os.dup2(log, 2)
        sys.argv, sys.path[0] = [script], os.getcwd()
        status = 0
        try:
            runpy.run_path(script, run_name="__main__")
        except BaseException:
            traceback.print_exc()
            status = 1
        sys.stdout.flush()
        os._exit(status)
    print(os.waitpid(child, 0)[1], flush=True)
