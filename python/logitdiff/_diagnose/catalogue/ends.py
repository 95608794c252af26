"""Mistakes before the first block and after the last: in the tokens, the embedding and the logits."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial

import torch
from torch import Tensor

from ..recipes import NotTried, Number, Recipe, Recipes, Scene
from ..replay import Feed, Replay


def _feeding(edit: Callable[[Feed, int], None]) -> Callable[[Replay], None]:
    return lambda replay: replay.feed(edit)


def _token_id(scene: Scene, name: str) -> int | None:
    token = scene.anatomy.setting(name)
    return None if token is None else int(token[0] if isinstance(token, list) else token)


def tokens(scene: Scene) -> Recipes:
    look_at = "add_special_tokens, and whether the chat template has a BOS already"
    bos = _token_id(scene, "bos_token_id")
    if bos is None:
        yield NotTried("an added BOS", "the model's configuration names none")
    else:
        does = (
            "reads the BOS twice" if scene.sequences[0][0] == bos else "reads a BOS that is not among its saved tokens"
        )
        yield Recipe("input", does, look_at, _feeding(lambda feed, _: feed.prefix([bos])))

    def without_first(feed: Feed, _sequence: int) -> None:
        if len(feed.tokens) > 1:
            feed.tokens, feed.rows = feed.tokens[1:], [max(row - 1, 0) for row in feed.rows]

    yield Recipe("input", "does not read its first token", look_at, _feeding(without_first))


def padding(scene: Scene) -> Recipes:
    longest = max(map(len, scene.sequences))
    if all(len(sequence) == longest for sequence in scene.sequences):
        return

    def padded(token: int, is_counted: bool, feed: Feed, sequence: int) -> None:
        count = longest - len(scene.sequences[sequence])
        feed.prefix([token] * count)
        if not is_counted and "position_ids" in scene.anatomy.arguments:
            feed.positions = (torch.arange(len(feed.tokens)) - count).clamp_min(0)

    for token in sorted({0, _token_id(scene, "pad_token_id") or 0, _token_id(scene, "eos_token_id") or 0}):
        for is_counted in (False, True):
            does = f"attends to the padding (id {token}) on the left" + (
                ", and counts it in its positions" if is_counted else ""
            )
            yield Recipe(
                "mask",
                does,
                "whether the attention mask of a batch reaches the model",
                _feeding(partial(padded, token, is_counted)),
            )


def embedding_scale(scene: Scene) -> Recipes:
    if not scene.anatomy.embeddings:
        yield NotTried("the embedding's scale", "the model has no nn.Embedding")
        return
    embedding, *others = scene.anatomy.embeddings
    root = embedding.embedding_dim**0.5
    yield Recipe(
        "scale",
        "multiplies the embeddings by a further {value}",
        f"the embedding's multiplier. The square root of its width is {root:.4g}",
        lambda replay, factor: replay.output(embedding, lambda output: output * factor),
        Number(1.0, (root, 1 / root, 1 / (scene.anatomy.setting("embedding_multiplier") or 1.0))),
    )
    for table in others:
        tensor = scene.anatomy.name(table.weight)
        commit = partial(lambda table, replay: replay.output(table, torch.zeros_like), table)
        yield Recipe(
            "positions", f"does not add {tensor}", "where position embeddings are added", commit, tensor=tensor
        )


def logits(scene: Scene) -> Recipes:
    setting = scene.anatomy.setting
    yield Recipe(
        "logits",
        "divides the logits by {value}",
        "a temperature, the model's logit scale, or a scaled final norm",
        lambda replay, divisor: replay.logits(lambda logits: logits / divisor),
        Number(1.0, (1 / (setting("logits_scaling") or 1.0), setting("logit_scale") or 1.0)),
    )
    yield Recipe(
        "logits",
        "caps the logits at {value}",
        "final_logit_softcapping in the configuration",
        lambda replay, cap: replay.logits(lambda logits: cap * torch.tanh(logits / cap)),
        Number(None, (15, 30, 50, 200)),
    )
    if setting("final_logit_softcapping"):
        config = scene.anatomy.model.config.get_text_config()
        yield Recipe(
            "logits",
            "does not cap the logits",
            "final_logit_softcapping in the configuration",
            lambda replay: replay.set(config, "final_logit_softcapping", None),
        )

    def shifted(shift: int, logits: Tensor) -> Tensor:
        return logits[(torch.arange(len(logits)) + shift).clamp(0, len(logits) - 1)]

    for shift in (1, -1, 2, -2):
        does = f"gives at each position the row of position t{shift:+}"
        commit = partial(lambda shift, replay: replay.logits(partial(shifted, shift)), shift)
        yield Recipe("logits", does, "logits that are paired with labels, or a buffer read a step late", commit)
