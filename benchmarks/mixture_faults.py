"""The faults that `mixtures.py` plants. Each works on any family, through hooks or by changing weights for a while."""

from __future__ import annotations

from contextlib import ExitStack, contextmanager
from typing import NamedTuple

import torch
from torch import Tensor, nn

from logitdiff._hooks import SUBLAYERS, child, find_blocks, find_mixture


class Site(NamedTuple):
    """What a fault is planted in."""

    model: nn.Module
    # Each block's router and experts, the last block's first: a fault there has the most flips before it to hide in.
    mixtures: list[tuple[nn.Module, nn.Module]]
    # For each sequence and position, whether the token flips in the correct run.
    flipped: Tensor
    undo: ExitStack


@contextmanager
def planted(model, plant, strength, flipped):
    mixtures = [mixture for block in reversed(find_blocks(model)) if (mixture := find_mixture(block))]
    with ExitStack() as undo:
        plant(Site(model, mixtures, flipped, undo), strength)
        yield


def flipped_tokens(reference, correct) -> Tensor:
    names = [name for name in reference if name.startswith("gates")]
    differs = [((reference[name] != 0) != (correct[name] != 0)).any(-1).flatten() for name in names]
    return torch.stack(differs).any(0).reshape(reference["input_ids"].shape)


def seeded() -> torch.Generator:
    """Every strength of a fault draws the same numbers, so that a worse fault includes the milder one."""
    return torch.Generator().manual_seed(0)


def overwrite(site: Site, weight: Tensor, values: Tensor) -> None:
    site.undo.callback(weight.copy_, weight.clone())
    weight.copy_(values)


def change_choice(site: Site, experts: nn.Module, change) -> None:
    """`change` maps the chosen experts and their gates to those that the experts get."""

    def hook(_module, arguments):
        hidden, chosen, gates = arguments
        return (hidden, *change(chosen.clone(), gates.clone()))

    site.undo.enter_context(experts.register_forward_pre_hook(hook))


def add_to_last_block(site: Site, share: float, where: Tensor) -> None:
    """Adds random error, as a share of each token's hidden state, at the tokens that `where` marks."""

    def hook(_module, _arguments, output):
        hidden = output[0] if isinstance(output, tuple) else output
        error = torch.randn(hidden.shape, generator=seeded()) * hidden.float().std(-1, keepdim=True)
        hidden += (share * where[..., None] * error).to(hidden.dtype)

    site.undo.enter_context(find_blocks(site.model)[-1].register_forward_hook(hook))


def wrong_router(site: Site, share: float) -> None:
    router, _ = site.mixtures[0]
    weight = next(weight for weight in router.parameters() if weight.ndim == 2)
    overwrite(site, weight, weight + share * weight.float().std() * torch.randn(weight.shape, generator=seeded()))


def wrong_choice(site: Site, share_of_tokens: float) -> None:
    """The router's logits are right, and some tokens go to another expert all the same."""

    def change(chosen, gates):
        other = (chosen[:, 0] + 1) % 8
        other = torch.where(other == chosen[:, 1], (other + 1) % 8, other)
        is_struck = torch.rand(len(chosen), generator=seeded()) < share_of_tokens
        chosen[:, 0] = torch.where(is_struck, other, chosen[:, 0])
        return chosen, gates

    change_choice(site, site.mixtures[0][1], change)


def one_expert_short(site: Site, blocks: int) -> None:
    for _, experts in site.mixtures[:blocks]:
        change_choice(site, experts, lambda chosen, gates: (chosen, gates.scatter(1, gates.argmin(1, True), 0)))


def unnormalised_gates(site: Site, total: float) -> None:
    for _, experts in site.mixtures:
        change_choice(site, experts, lambda chosen, gates: (chosen, gates * total))


def swapped_experts(site: Site, blocks: int) -> None:
    for _, experts in site.mixtures[:blocks]:
        for weight in experts.parameters():
            overwrite(site, weight, weight[[0, 1, 3, 2, 4, 5, 6, 7]])


def scaled_expert(site: Site, factor: float) -> None:
    weight = site.mixtures[0][1].down_proj
    overwrite(site, weight[3], weight[3] * factor)


def wrong_rope_base(site: Site, factor: float) -> None:
    for name, frequencies in site.model.named_buffers():
        if name.endswith("inv_freq"):
            overwrite(site, frequencies, frequencies * factor ** -(torch.arange(len(frequencies)) / len(frequencies)))


def window(site: Site, width: int) -> None:
    positions = torch.arange(site.flipped.shape[1])
    distance = positions[:, None] - positions
    is_hidden = ((distance < 0) | (distance >= width))[None, None]

    def hook(_module, arguments, keywords):
        mask, dtype = keywords.get("attention_mask"), site.model.dtype
        if mask is None or mask.dtype == torch.bool:
            unseen = is_hidden if mask is None else is_hidden | ~mask
            mask = torch.zeros(unseen.shape, dtype=dtype).masked_fill(unseen, torch.finfo(dtype).min)
        return arguments, keywords | {"attention_mask": mask.masked_fill(is_hidden, torch.finfo(dtype).min)}

    for block in find_blocks(site.model):
        if (attention := child(block, SUBLAYERS["attention"])) is not None:
            site.undo.enter_context(attention.register_forward_pre_hook(hook, with_kwargs=True))


def error_after_flips(site: Site, share: float) -> None:
    add_to_last_block(site, share, site.flipped.cumsum(1) > 0)


def error_at_flips(site: Site, share: float) -> None:
    add_to_last_block(site, share, site.flipped)


def error_next_to_flips(site: Site, share: float) -> None:
    add_to_last_block(site, share, nn.functional.pad(site.flipped, (1, -1)))


def wrong_rows(site: Site, share_of_tokens: float) -> None:
    add_to_last_block(site, 0.3, torch.rand(site.flipped.shape, generator=seeded()) < share_of_tokens)


# Each fault's strengths, from the mildest to the worst.
FAULTS = {
    "wrong router": (wrong_router, [0.03, 0.1, 0.5]),
    "wrong choice": (wrong_choice, [0.02, 0.1, 0.5]),
    "one expert short": (one_expert_short, [1, 4]),
    "unnormalised gates": (unnormalised_gates, [0.95, 0.8, 0.5]),
    "swapped experts": (swapped_experts, [1, 4]),
    "scaled expert": (scaled_expert, [0.8, 0.3, -1]),
    "wrong RoPE base": (wrong_rope_base, [1.2, 2, 100]),
    "window": (window, [44, 32, 8]),
    "error after flips": (error_after_flips, [0.02, 0.06, 0.3]),
    "error at flips": (error_at_flips, [0.1, 0.5, 2]),
    "error next to flips": (error_next_to_flips, [0.1, 0.5, 2]),
    "wrong rows": (wrong_rows, [0.02, 0.1, 0.5]),
}
