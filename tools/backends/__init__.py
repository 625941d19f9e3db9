"""The generator of what MPS lacks: `conformance/oracle/python -m tools.backends`. No part of it runs on a Mac."""
