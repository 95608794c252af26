#!/usr/bin/env python3
"""Write a second zoo, of other models, prompts and bugs, to show whether a limit fits only the first.

    make_second.py OUT [gpt2] [smol] [pythia]      needs torch and transformers 5

The runs come from transformers itself, changed by hooks, so any causal model works. GPT-2 has logits near -100, where
output rounding is most of the noise; Pythia is very noisy in bf16.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path

import torch
from make import DTYPES, Family, Run, each, main, overwrite
from torch import Tensor, nn
from transformers import AutoModelForCausalLM, AutoTokenizer

MODELS = {"gpt2": "openai-community/gpt2", "smol": "HuggingFaceTB/SmolLM2-360M", "pythia": "EleutherAI/pythia-160m"}
LENGTHS = (112, 112, 40)
PROMPTS = (
    "Sourdough needs only flour, water and salt, but it takes two days. On the first morning the baker feeds the "
    "starter and leaves it somewhere warm until it doubles. In the afternoon she mixes the dough, folds it every half "
    "hour, and shapes it once it holds bubbles along the side of the bowl. The loaf spends the night in the cold, "
    "which slows the yeast and lets the acids build. Next morning it goes into a very hot covered pot, so that its own "
    "steam keeps the crust soft while it rises, and the lid comes off for the last twenty minutes to let it brown.",
    "SELECT customers.name, SUM(orders.total) AS spent\nFROM customers\nJOIN orders ON orders.customer_id = "
    "customers.id\nWHERE orders.placed_at >= '2024-01-01' AND orders.status <> 'cancelled'\nGROUP BY customers.name\n"
    "HAVING SUM(orders.total) > 500\nORDER BY spent DESC\nLIMIT 20;\n\n-- The same for each region, with its share.\n"
    "SELECT region, SUM(total) / (SELECT SUM(total) FROM orders) AS share\nFROM orders\nGROUP BY region;\n",
    "¿A qué hora abre la biblioteca? Библиотека открывается в девять. 1, 1, 2, 3, 5, 8, 13, 21, 34, 55, 89, 144, 233",
)

Change = Callable[[nn.Module], object]
Inputs = Callable[[int, torch.dtype], dict[str, Tensor]]


def named(model: nn.Module, *endings: str) -> list[nn.Module]:
    return [module for name, module in model.named_modules() if name.endswith(endings)]


def attention_outputs(model: nn.Module) -> list[nn.Module]:
    return named(model, "attn.c_proj", "o_proj", "attention.dense")


def mlp_outputs(model: nn.Module) -> list[nn.Module]:
    return named(model, "mlp.c_proj", "down_proj", "dense_4h_to_h")


def split_sums(model: nn.Module) -> None:
    def in_halves(module: nn.Module, arguments: tuple[Tensor], _: Tensor) -> Tensor:
        weight = module.weight.T if isinstance(module, nn.Linear) else module.weight
        total = sum(x @ w for x, w in zip(arguments[0].chunk(2, -1), weight.chunk(2), strict=True))
        return total if module.bias is None else total + module.bias

    for module in attention_outputs(model) + mlp_outputs(model):
        module.register_forward_hook(in_halves)


def fp32_head(model: nn.Module) -> None:
    head = model.get_output_embeddings()
    head.register_forward_hook(lambda _, arguments, __: arguments[0].float() @ head.weight.float().T)


def dead_head(model: nn.Module) -> None:
    keep = (torch.arange(model.config.hidden_size) // 64 != 3).to(model.dtype)
    attention_outputs(model)[5].register_forward_pre_hook(lambda _, arguments: arguments[0] * keep)


def weak_mlp(model: nn.Module) -> None:
    mlp_outputs(model)[8].register_forward_hook(lambda _, __, output: output * 0.8)


def norm_weight_lost(model: nn.Module) -> None:
    weight = named(model, "ln_2", "post_attention_layernorm")[4].weight
    weight.fill_(weight.mean())


def window(length: int, dtype: torch.dtype) -> dict[str, Tensor]:
    back = torch.arange(length)[:, None] - torch.arange(length)
    hidden = (back < 0) | (back >= 72)
    return {"attention_mask": (hidden * torch.finfo(dtype).min).to(dtype)[None, None]}


def positions(change: Callable[[Tensor], Tensor]) -> Inputs:
    return lambda length, _: {
        "position_ids": change(torch.arange(length))[None],
        "attention_mask": torch.ones(1, length, dtype=torch.long),
    }


def add_at(ids: slice, amount: float) -> Callable[[Tensor], Tensor]:
    def change(logits: Tensor) -> Tensor:
        changed = logits.clone()
        changed[:, ids] += amount
        return changed

    return change


def stale(ids: slice) -> Callable[[Tensor], Tensor]:
    def change(logits: Tensor) -> Tensor:
        changed = logits.clone()
        changed[:, ids] = logits.roll(1, 0)[:, ids]
        return changed

    return change


# name: (a change to the model, further inputs, the pattern, the first position)
BUGS: dict[str, tuple[Change | None, Inputs | None, str | None, int | None]] = {
    "dead-head": (dead_head, None, None, None),
    "weak-mlp": (weak_mlp, None, None, None),
    "norm-weight-lost": (norm_weight_lost, None, None, None),
    "window": (None, window, "onset", 72),
    "positions-restart": (None, positions(lambda t: t % 48), "onset", 48),
    "positions-compressed": (None, positions(lambda t: t * 9 // 10), None, None),
}
AFTERWARDS = {
    "as-logprobs": (lambda run: [x.float().log_softmax(-1) for x in run], "noise", None, None),
    "temperature": (each(lambda x: x / 1.1), "bug", "scaled", None),
    "softcap": (each(lambda x: 30 * torch.tanh(x / 30)), "bug", "softcapped", None),
    "late-by-two": (each(lambda x: torch.cat([x[:2], x[:-2]])), "bug", "shifted", None),
    "prompts-swapped": (lambda run: [run[1], run[0], *run[2:]], "bug", "sequences-swapped", None),
    "stale-shard": (each(stale(slice(12288, 24576))), "bug", "vocabulary-range", None),
    "logit-bias": (each(add_at(slice(100, 104), 8.0)), "bug", "vocabulary-range", None),
    "one-infinity": (overwrite(1, (9, 77), lambda run: torch.inf), "bug", "non-finite", 9),
    "one-stale-row": (overwrite(1, 63, lambda run: run[1][62]), "bug", "isolated", 63),
}


class SecondFamily(Family):
    def __init__(self, name: str, out: Path) -> None:
        self.name, self.folder, self.repo = name, out / name, MODELS[name]
        self.folder.mkdir(parents=True, exist_ok=True)
        tokenizer = AutoTokenizer.from_pretrained(self.repo)
        self.prompts = [torch.tensor(tokenizer(text).input_ids[:n]) for text, n in zip(PROMPTS, LENGTHS, strict=True)]

    def changed(self, precision: str, change: Change | None, inputs: Inputs | None = None) -> Run:
        dtype = DTYPES[precision]
        model = AutoModelForCausalLM.from_pretrained(self.repo, dtype=dtype, attn_implementation="eager")
        if change:
            change(model)
        return [model(ids[None], **(inputs(len(ids), dtype) if inputs else {})).logits[0] for ids in self.prompts]

    def candidates(self, precision: str) -> Iterator[tuple[str, Callable[[], Run], str, str | None, int | None]]:
        yield "split-k2", lambda: self.changed(precision, split_sums), "noise", None, None
        for how in ("padded", "chunked"):
            yield how, partial(self.transformers, precision, "sdpa", how), "noise", None, None
        if precision == "bf16":
            yield "fp32-head", lambda: self.changed(precision, fp32_head), "noise", None, None
        for name, (change, inputs, *facts) in BUGS.items():
            yield name, partial(self.changed, precision, change, inputs), "bug", *facts
        unmasked = partial(self.transformers, precision, "sdpa", "unmasked")
        yield "padding-attended", unmasked, "bug", "some-sequences", None
        for name, (change, *facts) in AFTERWARDS.items():
            yield name, partial(self.changed_afterwards, change, f"{precision}-split-k2"), *facts


if __name__ == "__main__":
    main(SecondFamily, MODELS, __doc__)
