"""The judge of obligations, and the findings that its verdicts become."""
