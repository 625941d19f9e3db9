"""On the `PYTHONPATH` of child processes, so that they see the simulated GPUs too."""
