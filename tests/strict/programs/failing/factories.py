"""A factory needs a device."""

import numpy as np

import typeddev.strict as ts

ts.zeros(2, 3)  # error
ts.ones((2, 3))  # error
ts.arange(10)  # error
ts.full((2,), 1.0)  # error
ts.tensor([1.0, 2.0])  # error
ts.randn(4, device=None)  # error
ts.from_numpy(np.ones(3))  # error
ts.load("weights.pt")  # error
