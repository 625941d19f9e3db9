"""What holds typeddev to CUDA PyTorch: the oracle, the probes and the differential test."""
