"""Small facts about a model of transformers and what is asked of it. It imports neither torch nor transformers."""

from __future__ import annotations

from typing import Any

from ._protocol import Outputs


def predicts_next_tokens(model: Any) -> bool:
    """Whether it can score sequences of tokens alone, in any execution mode."""
    reads_tokens = model.main_input_name == "input_ids"
    return bool(reads_tokens and model.can_generate() and not model.config.is_encoder_decoder)


def longest_sequence(config: Any) -> int | None:
    return getattr(config.get_text_config(), "max_position_embeddings", None)


def keeps_vectors(outputs: Outputs) -> bool:
    """Whether hidden states or embeddings are wanted in place of logits."""
    return outputs.scores not in (None, "logits")
