"""Mistakes before the first block and after the last: in the tokens, the embedding and the logits."""

from __future__ import annotations

from functools import partial

import torch
from torch import Tensor, nn

from ..edits import ModelEdits, ModelInput
from ..mistakes import Entries, FreeParameter, KnownMistake, NotTried, Scope


def _token_id(scope: Scope, setting: str) -> int | None:
    token = scope.parts.setting(setting)
    if isinstance(token, list):
        token = token[0]
    return None if token is None else int(token)


def tokens(scope: Scope) -> Entries:
    look_at = "add_special_tokens, and whether the chat template has a BOS already"
    bos = _token_id(scope, "bos_token_id")
    if bos is None:
        yield NotTried("an added BOS", "the model's configuration names none")
    else:
        has_bos = scope.sequences[0][0] == bos
        does = "reads the BOS twice" if has_bos else "reads a BOS that is not among its saved tokens"
        yield KnownMistake("input", does, look_at, partial(_prepend_token, bos))
    yield KnownMistake("input", "does not read its first token", look_at, _drop_first_token)


def _prepend_token(token: int, edits: ModelEdits) -> None:
    edits.edit_model_input(partial(ModelInput.prepend, tokens=[token]))


def _drop_first_token(edits: ModelEdits) -> None:
    def edit(model_input: ModelInput) -> None:
        if len(model_input.tokens) > 1:
            model_input.tokens = model_input.tokens[1:]
            model_input.rows = [max(row - 1, 0) for row in model_input.rows]

    edits.edit_model_input(edit)


def padding(scope: Scope) -> Entries:
    """The port ran its sequences as one batch, padded on the left, and did not mask the padding."""
    if len({len(sequence) for sequence in scope.sequences}) == 1:
        return
    look_at = "whether the attention mask of a batch reaches the model"
    for token in sorted({0, _token_id(scope, "pad_token_id") or 0, _token_id(scope, "eos_token_id") or 0}):
        does = f"attends to the padding (id {token}) on the left"
        yield KnownMistake("mask", does, look_at, partial(_pad_on_the_left, scope, token, counts_padding=False))
        does += ", and counts it in its positions"
        yield KnownMistake("mask", does, look_at, partial(_pad_on_the_left, scope, token, counts_padding=True))


def _pad_on_the_left(scope: Scope, token: int, edits: ModelEdits, *, counts_padding: bool) -> None:
    def edit(model_input: ModelInput) -> None:
        count = scope.padding_of(model_input.sequence)
        model_input.prepend([token] * count)
        if not counts_padding and "position_ids" in scope.parts.forward_arguments:
            model_input.positions = (torch.arange(len(model_input.tokens)) - count).clamp_min(0)

    edits.edit_model_input(edit)


def embedding_scale(scope: Scope) -> Entries:
    parts = scope.parts
    if not parts.embeddings:
        yield NotTried("the embedding's scale", "the model has no nn.Embedding")
        return
    of_tokens, *of_positions = parts.embeddings
    root = of_tokens.embedding_dim**0.5
    yield KnownMistake(
        "scale",
        "multiplies the embeddings by a further {value}",
        f"the embedding's multiplier. The square root of its width is {root:.4g}",
        partial(_scale_embedding, of_tokens),
        FreeParameter(1.0, (root, 1 / root, 1 / (parts.setting("embedding_multiplier") or 1.0))),
    )
    for embedding in of_positions:
        tensor = parts.name(embedding.weight)
        does, look_at = f"does not add {tensor}", "where position embeddings are added"
        yield KnownMistake("positions", does, look_at, partial(_drop_embedding, embedding), tensor=tensor)


def _scale_embedding(embedding: nn.Module, edits: ModelEdits, factor: float) -> None:
    edits.change_output(embedding, lambda output: output * factor)


def _drop_embedding(embedding: nn.Module, edits: ModelEdits) -> None:
    edits.change_output(embedding, torch.zeros_like)


def logits(scope: Scope) -> Entries:
    parts = scope.parts
    # The divisors that undo the model's own scale, as a port does that ignores it.
    usual_divisors = (1 / (parts.setting("logits_scaling") or 1.0), parts.setting("logit_scale") or 1.0)
    yield KnownMistake(
        "logits",
        "divides the logits by {value}",
        "a temperature, the model's logit scale, or a scaled final norm",
        _divide_logits,
        FreeParameter(1.0, usual_divisors),
    )

    look_at = "final_logit_softcapping in the configuration"
    cap = FreeParameter(correct=None, usual=(15, 30, 50, 200))
    if not parts.setting("final_logit_softcapping"):
        yield KnownMistake("logits", "caps the logits at {value}", look_at, _cap_logits, cap)

    look_at = "logits that are paired with labels, or a buffer read a step late"
    for shift in (1, -1, 2, -2):
        does = f"gives at each position the row of position t{shift:+}"
        yield KnownMistake("logits", does, look_at, partial(_shift_rows, shift))


def _divide_logits(edits: ModelEdits, divisor: float) -> None:
    edits.change_logits(lambda logits: logits / divisor)


def _cap_logits(edits: ModelEdits, cap: float) -> None:
    edits.change_logits(lambda logits: cap * torch.tanh(logits / cap))


def _shift_rows(shift: int, edits: ModelEdits) -> None:
    def shifted(logits: Tensor) -> Tensor:
        return logits[(torch.arange(len(logits)) + shift).clamp(0, len(logits) - 1)]

    edits.change_logits(shifted)
