class InputError(ValueError):
    """Bad input or usage: nothing was judged or written. The message gives the cause and the next step."""

    __module__ = "logitdiff"
