"""The generators of the files that typeddev ships: the rule table, the backends and the stubs."""
