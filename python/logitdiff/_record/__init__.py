"""Writes a model's run to a file.

`recorder` carries out one request. `sequences` runs a decoder of text, and `whole_batches` any other model.
`equivalence` tells which execution modes are sound for a model. The rest write the rows and what is said about them.
"""
