"""Where the host waits for a GPU. A pass of its own finds that, by watching the values that the interpreter gives."""
