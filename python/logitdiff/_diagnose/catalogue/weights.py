"""Mistakes in loading weights, and in what the blocks do with them.

A parameter's *role* is its name within its block, such as "mlp.up_proj.weight".
"""

from __future__ import annotations

from collections.abc import Callable
from functools import partial
from itertools import combinations

import torch
from torch import Tensor, nn

from ..edits import Change, ModelEdits, change_weights, scale_outputs
from ..mistakes import Entries, FreeParameter, KnownMistake, NotTried, Scope
from ..model_parts import Block

# It ends the description of a mistake in one role's tensors of all layers.
IN_EVERY_LAYER = " in every layer"

_ACTIVATIONS: dict[str, Change] = {
    "SiLU": nn.functional.silu,
    "the exact GELU": nn.functional.gelu,
    "GELU's tanh form": partial(nn.functional.gelu, approximate="tanh"),
    "the quick GELU": lambda x: x * torch.sigmoid(1.702 * x),
    "ReLU": nn.functional.relu,
    "the squared ReLU": lambda x: x.relu().square(),
    "a sigmoid": torch.sigmoid,
}
_ACTIVATIONS_TRIED_IN_ONE_LAYER = ("SiLU", "the exact GELU", "ReLU")
# From here on, ggml takes GELU to be ReLU.
_END_OF_THE_TABLE = 10
_FUSED_QKV = ("query_key_value.weight", "c_attn.weight", "qkv_proj.weight", "Wqkv.weight")


def _parameters_by_role(scope: Scope) -> dict[str, list[nn.Parameter]]:
    by_role: dict[str, list[nn.Parameter]] = {}
    for block in scope.blocks:
        for role, parameter in block.module.named_parameters():
            by_role.setdefault(role, []).append(parameter)
    return by_role


def _mistake_in_role(
    scope: Scope, role: str, does: str, look_at: str, edit_model: Callable[[ModelEdits], None]
) -> KnownMistake:
    if scope.layer is None:
        return KnownMistake("weights", does + IN_EVERY_LAYER, look_at, edit_model, tensor=role)
    tensor = f"{scope.parts.name(scope.blocks[0].module)}.{role}"
    return KnownMistake("weights", does, look_at, edit_model, layer=scope.layer, tensor=tensor)


def transposed(scope: Scope) -> Entries:
    look_at = "that tensor's layout in conversion: it is square, so no check of shapes sees this"
    for role, parameters in _parameters_by_role(scope).items():
        shape = parameters[0].shape
        if len(shape) == 2 and shape[0] == shape[1]:
            transpose = partial(change_weights, parameters, torch.t)
            yield _mistake_in_role(scope, role, f"has {role} transposed", look_at, transpose)


def swapped(scope: Scope) -> Entries:
    """Two weights of the same shape and the same parent module, such as the MLP's gate and up."""
    by_role = _parameters_by_role(scope)
    roles = [role for role in by_role if role.endswith(".weight")]
    for role, other_role in combinations(roles, 2):
        first, second = by_role[role], by_role[other_role]
        have_same_parent = role.split(".")[:-2] == other_role.split(".")[:-2]
        if have_same_parent and first[0].shape == second[0].shape and len(first) == len(second):
            does, look_at = f"has {role} and {other_role} swapped", "the map of names in conversion"
            yield _mistake_in_role(scope, role, does, look_at, partial(_swap_weights, first, second))


def _swap_weights(first: list[nn.Parameter], second: list[nn.Parameter], edits: ModelEdits) -> None:
    for left, right in zip(first, second, strict=True):
        left_data = left.data
        edits.set_weight(left, right.data)
        edits.set_weight(right, left_data)


def fused_order(scope: Scope) -> Entries:
    """A fused tensor whose parts lie in another order."""
    by_role, heads = _parameters_by_role(scope), scope.parts.heads
    for role, parameters in by_role.items():
        if "gate_up" in role and not role.endswith("bias"):
            does, look_at = f"has the gate and up halves of {role} swapped", "the order in which they are joined"
            yield _mistake_in_role(scope, role, does, look_at, partial(change_weights, parameters, _swap_halves))

        shape = parameters[0].shape
        if role.endswith(_FUSED_QKV) and max(shape) == 3 * min(shape):
            with_biases = parameters + by_role.get(role.removesuffix("weight") + "bias", [])
            for order, groups in (("head by head", (heads, 3)), ("as Q, K and V", (3, heads))):
                does, look_at = f"splits {role} {order}, and the model does not", "the layout of the fused QKV"
                regroup = partial(change_weights, with_biases, partial(_regroup_qkv, groups))
                yield _mistake_in_role(scope, role, does, look_at, regroup)


def _swap_halves(weight: Tensor) -> Tensor:
    return weight.roll(weight.shape[-2] // 2, -2)


def _regroup_qkv(groups: tuple[int, int], weight: Tensor) -> Tensor:
    """Reads the longest axis as [*groups, channel], and exchanges the two groups: [head, 3] becomes [3, head]."""
    axis = weight.shape.index(max(weight.shape))
    return weight.unflatten(axis, (*groups, -1)).transpose(axis, axis + 1).flatten(axis, axis + 2)


def lost_biases(scope: Scope) -> Entries:
    biases = {role: parameters for role, parameters in _parameters_by_role(scope).items() if role.endswith("bias")}
    look_at = "whether that bias is converted and added"
    for role, parameters in biases.items():
        set_to_zero = partial(change_weights, parameters, torch.zeros_like)
        yield _mistake_in_role(scope, role, f"has lost {role}", look_at, set_to_zero)
    if scope.layer is not None:
        return
    if not biases:
        yield NotTried("a lost bias", "the model has none")

    # A norm is a child of the block, as in "ln_1.bias". A projection lies deeper, as in "attn.c_proj.bias".
    lost_together = {
        "attention's biases": [role for role in biases if "att" in role.split(".")[0] and role.count(".") > 1],
        "MLP's biases": [role for role in biases if "mlp" in role],
        "norms' biases": [role for role in biases if role.count(".") == 1],
        "blocks' biases": list(biases),
    }
    for name, roles in lost_together.items():
        if len(roles) > 1:
            parameters = [parameter for role in roles for parameter in biases[role]]
            set_to_zero = partial(change_weights, parameters, torch.zeros_like)
            yield KnownMistake("weights", f"has lost all of the {name}", look_at, set_to_zero)


def lost_vectors(scope: Scope) -> Entries:
    """What a block holds besides matrices, norms and plain biases, such as a router's bias, sinks or a decay."""
    by_role: dict[tuple[str, str], list[tuple[nn.Module, str]]] = {}
    for block in scope.blocks:
        in_mixer = list(block.mixer.modules()) if block.mixer is not None else []
        for role, tensor in block.module.state_dict(keep_vars=True).items():
            path, _, name = role.rpartition(".")
            module = block.module.get_submodule(path)
            is_tried_elsewhere = name == "weight" or (name.endswith("bias") and isinstance(tensor, nn.Parameter))
            if not is_tried_elsewhere and tensor.ndim <= 1 and tensor.is_floating_point():
                kind = "state" if module in in_mixer else "routing" if _is_of_routing(module, block) else "weights"
                by_role.setdefault((role, kind), []).append((module, name))
    for (role, kind), owners in by_role.items():
        look_at = "whether that tensor is converted and used"
        fills = {"leaves out": -1e4} if "sink" in role else {"has zeros for": 0.0, "has ones for": 1.0}
        for verb, fill in fills.items():
            yield KnownMistake(
                kind, f"{verb} {role}{IN_EVERY_LAYER}", look_at, partial(_fill, owners, fill), tensor=role
            )


def _is_of_routing(module: nn.Module, block: Block) -> bool:
    return block.router is not None and block.router in module.modules() and module is not block.module


def _fill(owners: list[tuple[nn.Module, str]], value: float, edits: ModelEdits) -> None:
    for module, name in owners:
        edits.change_weight(getattr(module, name), lambda tensor: torch.full_like(tensor, value))


def activations(scope: Scope) -> Entries:
    modules = [module for block in scope.blocks for module in block.activations]
    if not modules:
        yield NotTried("another activation", "the model's activation is not a module of its own")
        return
    correct = _name_of_activation(modules[0])
    look_at = "where the port reads hidden_act, and its library's default"
    for name, function in _ACTIVATIONS.items():
        if name != correct and (scope.layer is None or name in _ACTIVATIONS_TRIED_IN_ONE_LAYER):
            does = f"uses {name} in the MLP" + (f", and the model {correct}" if correct else "")
            edit_model = partial(_replace_activations, modules, function)
            yield KnownMistake("activation", does, look_at, edit_model, layer=scope.layer)


def _name_of_activation(module: nn.Module) -> str | None:
    """By what it computes, since transformers has several classes for the same function."""
    inputs = torch.linspace(-4, 4, 33)
    for name, function in _ACTIVATIONS.items():
        if torch.allclose(function(inputs), module(inputs), atol=1e-6):
            return name
    return None


def _replace_activations(modules: list[nn.Module], function: Change, edits: ModelEdits) -> None:
    for module in modules:
        edits.replace_forward(module, function)


def activation_table(scope: Scope) -> Entries:
    modules = [module for block in scope.blocks for module in block.activations]
    if modules and "GELU" in (_name_of_activation(modules[0]) or ""):
        yield KnownMistake(
            "activation",
            "looks GELU up in a table of fp16 values",
            "the activation's kernel. On a CPU, ggml has such a table even for a model in fp32",
            partial(_look_up_in_fp16, modules),
        )


def _look_up_in_fp16(modules: list[nn.Module], edits: ModelEdits) -> None:
    def forward(function: Change, inputs: Tensor) -> Tensor:
        from_table = function(inputs.half().to(inputs.dtype)).half().to(inputs.dtype)
        return from_table.where(inputs.abs() < _END_OF_THE_TABLE, inputs.relu())

    for module in modules:
        edits.replace_forward(module, partial(forward, module.forward))


def residual_scale(scope: Scope) -> Entries:
    attentions = [block.attention for block in scope.blocks if block.attention is not None]
    mlps = [block.mlp for block in scope.blocks if block.mlp is not None]
    usual_factors = [0.5, 2.0, 1 / (scope.parts.setting("residual_multiplier") or 1.0)]
    updates = {"every update": attentions + mlps, "attention's output": attentions, "the MLP's output": mlps}
    for name, modules in updates.items():
        if modules:
            yield KnownMistake(
                "scale",
                f"multiplies {name} by {{value}} before it joins the residual",
                "the residual multiplier, and sums or means across parallel shards",
                partial(scale_outputs, modules),
                FreeParameter(1.0, usual_factors, step_factor=1.02),
            )


def lost_or_scaled_parts(scope: Scope) -> Entries:
    """One layer's attention, MLP or head, or its whole block."""
    if scope.layer is None:
        return
    layer, block = scope.layer, scope.blocks[0]

    sublayers = []
    look_at = "that tensor and the one before it: whether they were loaded, and their scales"
    for name, module, projection in (
        ("attention", block.attention, block.attention_output),
        ("MLP", block.mlp, block.mlp_output),
    ):
        if module is None:
            continue
        sublayers.append(module)
        tensor = None if projection is None else scope.parts.name(projection.weight)
        lose, scale = partial(scale_outputs, [module], factor=0.0), partial(scale_outputs, [module])
        yield KnownMistake("weights", f"gets nothing from the {name}", look_at, lose, layer=layer, tensor=tensor)
        does = f"scales the {name}'s output by {{value}}"
        yield KnownMistake("weights", does, look_at, scale, FreeParameter(1.0), layer=layer, tensor=tensor)

    skip = partial(scale_outputs, sublayers, factor=0.0)
    yield KnownMistake(
        "weights", "skips the whole block", "the loop over the layers, and their count", skip, layer=layer
    )

    if block.attention_output is not None:
        for head in scope.heads:
            yield KnownMistake(
                "weights",
                f"gets nothing from head {head}",
                "how heads are split among shards, and that head's rows of V",
                partial(_lose_head, block.attention_output, head),
                layer=layer,
                tensor=scope.parts.name(block.attention_output.weight),
            )


def scale_heads(factors: Tensor, joined_heads: Tensor) -> Tensor:
    """`factors` is [head] or [position, head]. `joined_heads` is the input of attention's output projection."""
    by_head = joined_heads.unflatten(-1, (factors.shape[-1], -1))
    return (by_head * factors.to(joined_heads)[..., None]).flatten(-2)


def _lose_head(attention_output: nn.Module, head: int, edits: ModelEdits) -> None:
    is_kept = torch.arange(edits.parts.heads) != head
    edits.change_input(attention_output, partial(scale_heads, is_kept))
