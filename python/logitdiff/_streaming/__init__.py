"""Runs a model that does not fit in memory, with one reading of its weights for any number of forward passes.

The model's own code runs unchanged. Its parameters are *lazy*: each holds a *recipe* for its values, and those are read
when an operation needs them. Each forward pass is a *lane*, a coroutine that waits there. Once all lanes wait, the
earliest *piece* that any of them wants is read, they all use it, and it is dropped. A piece is one matrix, one expert's
matrix, or some rows of a large one. So memory holds one piece, and the activations of all lanes.

recipes.py   how a parameter is made from the checkpoint's tensors, whole or in rows
lazy.py      the tensor that stands for a parameter
lanes.py     the coroutines, each with a view of the model that it may change freely
stream.py    hands out pieces in the model's order
memory.py    what is free, and how it is shared out
meter.py     counts the readings, and shows the time left
journal.py   keeps finished blocks on disk, to go on after an interruption
executor.py  an `Executor` made of these
"""
