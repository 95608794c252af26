"""Models on the Hugging Face hub, without torch."""

from __future__ import annotations

from pathlib import Path

from .._errors import refusal
from .._protocol import Model

# Many repositories hold a model in several forms, of which the first here is enough.
_FORMS = ("model*.safetensors", "*.safetensors", "pytorch_model*.bin")


def fetch(model: Model) -> str:
    """Puts the weights and settings into the hub's cache, and returns their folder."""
    for form in _FORMS:
        folder = download(model, [form, "*config.json", "*.index.json", "tokenizer.json"])
        if any(Path(folder).glob(form)):
            break
    return folder


def download(model: Model, patterns: list[str]) -> str:
    from huggingface_hub import snapshot_download

    try:
        return str(snapshot_download(model.name, revision=model.revision, allow_patterns=patterns))
    except (OSError, ValueError) as error:
        raise refusal(str(error).strip(), "Check the name and the revision; log in for a gated model.") from error


def commit_of(name: str, file: str, revision: str | None, *, ask_the_hub: bool) -> str | None:
    """The commit that a branch or tag stands for, which names the folder of `file` in the hub's cache.

    Asking the hub, as transformers does when it loads a model, notices a branch that has moved.
    """
    from huggingface_hub import hf_hub_download

    try:
        return Path(hf_hub_download(name, file, revision=revision, local_files_only=not ask_the_hub)).parent.name
    except Exception:
        return None


def cached_commit(model: Model) -> str | None:
    """The commit of a model that has just been loaded from the hub."""
    if model.live_index is not None or Path(model.name).is_dir():
        return None
    return commit_of(model.name, "config.json", model.revision, ask_the_hub=False)
