"""The check of the device stubs in `stubs/typeddev_stubs/libraries/` against the libraries that they describe."""
