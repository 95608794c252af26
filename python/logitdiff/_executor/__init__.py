"""Runs a torch model, for the recorder and for the search alike. It knows nothing of verdicts.

`executor` calls the model in a precision and with a kind of attention, and `borrowing` leaves a user's module as it was
found. `precision` works out the dtype of each tensor, `activations` rounds to 8 bits, and `wide_products` keeps 16 bits
quick on any CPU. `mode` names the ways to feed sequences to a model, and `execution` carries them out. `parts`
bounds the memory of a long one.
"""
