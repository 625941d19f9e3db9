"""Reports that are kept, in memory or between runs, for as long as the names that they used stay the same."""
