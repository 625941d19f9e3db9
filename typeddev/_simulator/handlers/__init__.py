"""How each kind of call runs on the simulated machine. Torch has turned the mode off by the time one is called."""
