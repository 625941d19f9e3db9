"""Run a CPU-only test suite as a GPU user would run the library: with inputs and models on the GPU.

Note [Who owns an operation]: the nearest frame of the tests or of the library. torch and other packages act for their
caller. What the tests make is put on the GPU, and what the library makes stays where the library put it.
"""
