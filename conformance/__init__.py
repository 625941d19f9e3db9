"""What holds typeddev to CUDA PyTorch: the oracle, the probes, and the generators of the rules and the stubs."""
