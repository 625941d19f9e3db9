"""Random annotated programs, to test that what passes `device-unproved` raises no device error on the oracle."""
