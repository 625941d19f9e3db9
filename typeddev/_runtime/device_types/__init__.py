"""`Tensor[X]` and the other annotations, as classes that exist at run time."""
