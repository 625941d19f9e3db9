"""`pytest --simulate-gpu`."""
