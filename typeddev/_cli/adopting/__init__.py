"""Set a project up for typeddev: find its configuration files, and add to them."""
