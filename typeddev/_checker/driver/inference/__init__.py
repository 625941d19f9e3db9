"""Infer device signatures.

One watched check of each file (`usage`) gives a summary of each function (`summaries`), as plain data (`facts`).
`signatures` then decides them all in one pass over the call graph.
"""
