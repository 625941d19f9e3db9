"""`td.devicecheck`: put copies of a module or a function through what GPU users do with it."""
