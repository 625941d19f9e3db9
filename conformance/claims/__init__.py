"""The test of claims: run annotated libraries in the simulator, and hold each run to what the checker claimed."""
