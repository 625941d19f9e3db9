"""The pass that works out a fix for a finding. It runs only when fixes are asked for."""
