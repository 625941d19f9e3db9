"""One model for each library, reached only through the registry."""
