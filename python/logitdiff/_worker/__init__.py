"""Answers the requests about transformers models that the Rust code sends: tokenize, score, fetch and search.

`protocol.rs` in the sources crate describes the requests and their answers, and `_protocol.py` has them as dataclasses.
`worker` answers one. The Python package calls it directly, and the command starts `__main__` as a process.

`models` keeps a model loaded from one request to the next, `loading` and `architecture` load it, and `cache` keeps
results on disk. torch and transformers take seconds to import, and any package may be missing, so each is imported
only when a request needs it.
"""
