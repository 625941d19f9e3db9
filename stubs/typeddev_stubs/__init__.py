"""The stubs that typeddev ships: the generated ones of the strict tier, and device signatures for libraries."""
