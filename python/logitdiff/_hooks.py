"""Finds a torch model's blocks and routers, and reports what they compute."""

from __future__ import annotations

import inspect
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from typing import Any

import torch
from torch import Tensor, nn

from ._errors import InputError
from ._module_names import SUBLAYERS as SUBLAYERS
from ._module_names import TOWERS as TOWERS

Sink = Callable[[str, Tensor], None]

_ROUTERS = ("router", "gate")
_EXPERTS_PER_TOKEN = ("num_experts_per_tok", "experts_per_token", "top_k_experts", "moe_topk", "moe_k")


def find_blocks(model: nn.Module) -> list[nn.Module]:
    """The list of modules that holds the most weights, which in a transformer is its stack of blocks."""
    # An encoder or a tower may be larger than the decoder that gives the logits.
    if getattr(getattr(model, "config", None), "is_encoder_decoder", False):
        model = getattr(model, "get_decoder", lambda: model)()
    for kind in (nn.ModuleList, nn.Sequential):
        paths = {path: module for path, module in model.named_modules() if isinstance(module, kind) and len(module)}
        stacks = [stack for path, stack in paths.items() if not TOWERS.search(path)] or list(paths.values())
        if stacks:
            return list(max(stacks, key=lambda stack: sum(weight.numel() for weight in stack.parameters())))
    raise InputError(
        f"{type(model).__name__} has no ModuleList or Sequential to take as its blocks.\n"
        "Name them, as in logitdiff.capture(model, blocks=[model.first, model.second])."
    )


def experts_per_token(model: nn.Module) -> int | None:
    """How many experts the model's configuration sends each token to, where it says."""
    config = getattr(model, "config", None)
    config = getattr(config, "text_config", config)
    counts = (getattr(config, name, None) for name in _EXPERTS_PER_TOKEN)
    return next((count for count in counts if isinstance(count, int)), None)


def state_names(blocks: int) -> list[str]:
    """Every name that `watch` can report."""
    kinds = ["layers.{}", "routers.{}", "gates.{}", *(f"layers.{{}}.{kind}" for kind in SUBLAYERS)]
    return [kind.format(number) for number in range(blocks) for kind in kinds]


@contextmanager
def watch_calls(model: nn.Module, sink: Sink, start_call: Callable[[bool], None]) -> Iterator[None]:
    """Hands `sink` the inputs and the `logits` or hidden states of each call of the model, where it has them.

    `start_call` comes first, and is told whether the call goes on with the sequences in a cache of transformers.
    """

    def before(_module: nn.Module, args: tuple[Any, ...], kwargs: dict[str, Any]) -> None:
        with suppress(TypeError):
            kwargs = {**kwargs, **inspect.signature(model.forward).bind_partial(*args).arguments}
        goes_on = any(hasattr(value, "get_seq_length") and value.get_seq_length() for value in kwargs.values())
        start_call(goes_on)
        if not goes_on:
            for name, value in _other_inputs(kwargs).items() if hasattr(model, "main_input_name") else ():
                sink(name, value)
        ids = tensors_in([kwargs.get("input_ids"), *args[:1]])
        if ids and not ids[0].is_floating_point():
            sink("input_ids", ids[0])
        if isinstance(mask := kwargs.get("attention_mask"), Tensor) and mask.ndim <= 2:
            sink("attention_mask", mask)

    def after(_module: nn.Module, _args: Any, output: Any) -> None:
        logits = output.get("logits") if isinstance(output, dict) else getattr(output, "logits", output)
        if tensors := tensors_in(logits):
            sink("logits", tensors[0])
        elif isinstance(output, dict):
            for name in ("last_hidden_state", "pooler_output"):
                if isinstance(output.get(name), Tensor):
                    sink(name, output[name])

    with model.register_forward_pre_hook(before, with_kwargs=True), model.register_forward_hook(after):
        yield


def _other_inputs(arguments: dict[str, Any]) -> dict[str, Tensor]:
    """What a model of transformers is given beside its tokens, and that a reference cannot work out from them."""
    implied = ["input_ids", "attention_mask", "position_ids", "cache_position", "labels", "logits_to_keep"]
    if any(hasattr(value, "get_seq_length") for value in arguments.values()):
        # These grow with each step of a generation.
        implied += [name for name in arguments if name.endswith("_ids")]
    return {name: value for name, value in arguments.items() if isinstance(value, Tensor) and name not in implied}


@contextmanager
def watch(blocks: Sequence[nn.Module], sink: Sink, *, sublayers: bool) -> Iterator[None]:
    """Hands `sink` each state under its stored name. The tensor is the model's own: copy it before returning."""
    with ExitStack() as hooks:
        for number, block in enumerate(blocks):
            _watch_output(hooks, block, f"layers.{number}", _block_output, sink)
            for kind, names in SUBLAYERS.items() if sublayers else ():
                if (sublayer := child(block, names)) is not None:
                    _watch_output(hooks, sublayer, f"layers.{number}.{kind}", lambda tensors: tensors[0], sink)
            _watch_routing(hooks, block, number, sink)
        yield


def as_rows(state: Tensor, batch: int, length: int) -> Tensor | None:
    """A row for each token, with its heads or streams side by side. None if no axes count the tokens."""
    if state.ndim == 2 and len(state) == batch * length:
        return state
    axes = list(state.shape[:-1])
    if batch not in axes[:2]:
        return None
    state = state.movedim(axes.index(batch), 0)
    if length not in state.shape[1:-1]:
        return None
    return state.movedim(1 + state.shape[1:-1].index(length), 1).reshape(batch * length, -1)


def child(module: nn.Module, names: Sequence[str]) -> nn.Module | None:
    children = dict(module.named_children())
    return next((children[name] for name in names if name in children), None)


def tensors_in(values: Any) -> list[Tensor]:
    if isinstance(values, dict):
        values = list(values.values())
    return [value for value in (values if isinstance(values, tuple | list) else [values]) if isinstance(value, Tensor)]


def _watch_output(
    hooks: ExitStack, module: nn.Module, name: str, choose: Callable[[list[Tensor]], Tensor], sink: Sink
) -> None:
    def hook(_module: nn.Module, _inputs: Any, output: Any) -> None:
        tensors = [tensor.detach() for tensor in tensors_in(output)]
        if not tensors:
            raise InputError(f"{name} ({type(module).__name__}) returns no tensor.\nName other modules as the blocks.")
        sink(name, choose(tensors))

    hooks.enter_context(module.register_forward_hook(hook))


def _block_output(tensors: list[Tensor]) -> Tensor:
    # vLLM and SGLang return (update, residual) and leave the sum to the next block's fused norm.
    if len(tensors) == 2 and tensors[0].shape == tensors[1].shape and tensors[0].dtype == tensors[1].dtype:
        return tensors[0] + tensors[1]
    return tensors[0]


def router_logits(tensors: list[Tensor]) -> Tensor:
    if len(tensors) == 3 and not tensors[2].is_floating_point():
        return tensors[0]  # (logits, weights, indices), as nearly every router of transformers returns
    # The others put the logits after any scores of the same width.
    return max(reversed(tensors), key=lambda tensor: (tensor.is_floating_point(), tensor.ndim, tensor.shape[-1]))


def find_mixture(block: nn.Module) -> tuple[nn.Module, nn.Module] | None:
    """The block's router and its experts."""
    pairs = ((child(module, _ROUTERS), child(module, ["experts"])) for module in block.modules())
    return next(((router, experts) for router, experts in pairs if router is not None and experts is not None), None)


def _watch_routing(hooks: ExitStack, block: nn.Module, number: int, sink: Sink) -> None:
    if (mixture := find_mixture(block)) is None:
        return
    router, experts = mixture
    expert_count = 0

    def on_logits(name: str, logits: Tensor) -> None:
        nonlocal expert_count
        expert_count = logits.shape[-1]
        sink(name, logits)

    # The gates are read where the experts receive them, so that they show whatever was done after the router.
    def before_experts(_module: nn.Module, args: tuple[Any, ...], kwargs: dict[str, Any]) -> None:
        if expert_count and (gates := _gates(tensors_in([*args, *kwargs.values()]), expert_count)) is not None:
            sink(f"gates.{number}", gates)

    _watch_output(hooks, router, f"routers.{number}", router_logits, on_logits)
    hooks.enter_context(experts.register_forward_pre_hook(before_experts, with_kwargs=True))


def _gates(arguments: list[Tensor], expert_count: int) -> Tensor | None:
    """Each expert's weight for each token, from the chosen experts and their weights among `arguments`."""
    chosen = next((tensor for tensor in arguments if not tensor.is_floating_point()), None)
    if chosen is None:
        return None
    weights = [tensor for tensor in arguments if tensor.is_floating_point() and tensor.shape == chosen.shape]
    if not weights:
        return None
    # Expert parallelism marks an expert that lives elsewhere with an index one past the last.
    gates = torch.zeros(*chosen.shape[:-1], expert_count + 1, device=chosen.device)
    return gates.scatter_add_(-1, chosen.long(), weights[-1].detach().float())[..., :expert_count]
