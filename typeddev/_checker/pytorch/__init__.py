"""Tensors by the rule table, and `nn.Module`."""
