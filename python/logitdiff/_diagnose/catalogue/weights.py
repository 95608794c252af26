"""Mistakes in loading weights, and in what the blocks do with them."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial
from itertools import combinations

import torch
from torch import Tensor, nn

from ..recipes import NotTried, Number, Recipe, Recipes, Scene
from ..replay import Change, Replay

_ACTIVATIONS: dict[str, Change] = {
    "SiLU": nn.functional.silu,
    "the exact GELU": nn.functional.gelu,
    "GELU's tanh form": partial(nn.functional.gelu, approximate="tanh"),
    "the quick GELU": lambda x: x * torch.sigmoid(1.702 * x),
    "ReLU": nn.functional.relu,
    "the squared ReLU": lambda x: x.relu().square(),
    "a sigmoid": torch.sigmoid,
}
_IN_ONE_LAYER = ("SiLU", "the exact GELU", "ReLU")
_FUSED_QKV = ("query_key_value.weight", "c_attn.weight", "qkv_proj.weight", "Wqkv.weight")


def _roles(scene: Scene) -> dict[str, list[nn.Parameter]]:
    """The parameters in the scene's blocks, by their name within a block."""
    roles: dict[str, list[nn.Parameter]] = {}
    for block in scene.anatomy.scope(scene.layer):
        for role, parameter in block.module.named_parameters():
            roles.setdefault(role, []).append(parameter)
    return roles


def _on_tensors(scene: Scene, role: str, does: str, look_at: str, commit: Callable[[Replay], None]) -> Recipe:
    """`does` has {tensor} where the tensor's name goes."""
    if scene.layer is None:
        return Recipe("weights", does.replace("{tensor}", role) + " in every layer", look_at, commit, tensor=role)
    tensor = f"{scene.anatomy.name(scene.anatomy.blocks[scene.layer].module)}.{role}"
    return Recipe("weights", does.replace("{tensor}", role), look_at, commit, layer=scene.layer, tensor=tensor)


def _changed(parameters: list[nn.Parameter], change: Change, replay: Replay) -> None:
    for parameter in parameters:
        replay.weight(parameter, change(parameter.data))


def transposed(scene: Scene) -> Recipes:
    for role, parameters in _roles(scene).items():
        if parameters[0].ndim == 2 and parameters[0].shape[0] == parameters[0].shape[1]:
            look_at = "that tensor's layout in conversion: it is square, so no check of shapes sees this"
            yield _on_tensors(scene, role, "has {tensor} transposed", look_at, partial(_changed, parameters, torch.t))


def swapped(scene: Scene) -> Recipes:
    def commit(first: list[nn.Parameter], second: list[nn.Parameter], replay: Replay) -> None:
        for left, right in zip(first, second, strict=True):
            left_data = left.data
            replay.weight(left, right.data)
            replay.weight(right, left_data)

    weights = [(role, parameters) for role, parameters in _roles(scene).items() if role.endswith(".weight")]
    for (role, first), (other, second) in combinations(weights, 2):
        are_siblings = role.split(".")[:-2] == other.split(".")[:-2]
        if are_siblings and first[0].shape == second[0].shape and len(first) == len(second):
            does = f"has {{tensor}} and {other} swapped"
            yield _on_tensors(scene, role, does, "the map of names in conversion", partial(commit, first, second))


def fused_order(scene: Scene) -> Recipes:
    """A fused tensor whose parts lie in another order."""
    roles, heads = _roles(scene), scene.anatomy.heads
    for role, parameters in roles.items():
        if "gate_up" in role and not role.endswith("bias"):
            halves = partial(_changed, parameters, lambda weight: weight.roll(weight.shape[-2] // 2, -2))
            yield _on_tensors(
                scene,
                role,
                "has the gate and up halves of {tensor} swapped",
                "the order in which they are joined",
                halves,
            )
        if role.endswith(_FUSED_QKV) and max(parameters[0].shape) == 3 * min(parameters[0].shape):
            with_biases = parameters + roles.get(role.removesuffix("weight") + "bias", [])
            for order, grid in (("head by head", (heads, 3)), ("as Q, K and V", (3, heads))):
                commit = partial(_changed, with_biases, partial(_regrouped, grid))
                yield _on_tensors(
                    scene,
                    role,
                    f"splits {{tensor}} {order}, and the model does not",
                    "the layout of the fused QKV",
                    commit,
                )


def _regrouped(grid: tuple[int, int], weight: Tensor) -> Tensor:
    axis = weight.shape.index(max(weight.shape))
    return weight.unflatten(axis, (*grid, -1)).transpose(axis, axis + 1).flatten(axis, axis + 2)


def lost_biases(scene: Scene) -> Recipes:
    biases = {role: parameters for role, parameters in _roles(scene).items() if role.endswith("bias")}
    look_at = "whether that bias is converted and added"
    for role, parameters in biases.items():
        yield _on_tensors(scene, role, "has lost {tensor}", look_at, partial(_changed, parameters, torch.zeros_like))
    if scene.layer is not None:
        return
    if not biases:
        yield NotTried("a lost bias", "the model has none")
    groups = {
        "attention's biases": [role for role in biases if "att" in role.split(".")[0] and role.count(".") > 1],
        "MLP's biases": [role for role in biases if "mlp" in role],
        "norms' biases": [role for role in biases if role.count(".") == 1],
        "blocks' biases": list(biases),
    }
    for name, roles in groups.items():
        if len(roles) > 1:
            parameters = [parameter for role in roles for parameter in biases[role]]
            yield Recipe(
                "weights", f"has lost all of the {name}", look_at, partial(_changed, parameters, torch.zeros_like)
            )


def activations(scene: Scene) -> Recipes:
    modules = [module for block in scene.anatomy.scope(scene.layer) for module in block.activations]
    if not modules:
        yield NotTried("another activation", "the model's activation is not a module of its own")
        return

    def commit(function: Change, replay: Replay) -> None:
        for module in modules:
            replay.instead(module, function)

    sample = torch.linspace(-4, 4, 33)
    own = next(
        (
            name
            for name, function in _ACTIVATIONS.items()
            if torch.allclose(function(sample), modules[0](sample), atol=1e-6)
        ),
        None,
    )
    for name, function in _ACTIVATIONS.items():
        if name != own and (scene.layer is None or name in _IN_ONE_LAYER):
            does = f"uses {name} in the MLP" + (f", and the model {own}" if own else "")
            yield Recipe(
                "activation",
                does,
                "where the port reads hidden_act, and its library's default",
                partial(commit, function),
                layer=scene.layer,
            )


def residual_scale(scene: Scene) -> Recipes:
    blocks = scene.anatomy.blocks
    attentions = [block.attention for block in blocks if block.attention is not None]
    mlps = [block.mlp for block in blocks if block.mlp is not None]
    guesses = [0.5, 2.0, 1 / (scene.anatomy.setting("residual_multiplier") or 1.0)]
    for name, modules in (
        ("every update", attentions + mlps),
        ("attention's output", attentions),
        ("the MLP's output", mlps),
    ):
        if modules:
            look_at = "the residual multiplier, and sums or means across parallel shards"
            yield Recipe(
                "scale",
                f"multiplies {name} by {{value}} before it joins the residual",
                look_at,
                partial(_scaled, modules),
                Number(1.0, guesses, nudge=1.02),
            )


def residual_order(scene: Scene) -> Recipes:
    blocks = [block.module for block in scene.anatomy.blocks if hasattr(block.module, "use_parallel_residual")]

    def commit(replay: Replay) -> None:
        for block in blocks:
            replay.set(block, "use_parallel_residual", not block.use_parallel_residual)

    if blocks:
        order = "one after the other" if blocks[0].use_parallel_residual else "side by side"
        yield Recipe(
            "scale", f"runs attention and the MLP {order}, and the model does not", "use_parallel_residual", commit
        )


def _scaled(modules: list[nn.Module], replay: Replay, factor: float) -> None:
    for module in modules:
        replay.output(module, lambda output: output * factor)


def weak_parts(scene: Scene) -> Recipes:
    """One layer's attention, MLP or head that is lost or scaled."""
    if scene.layer is None:
        return
    block, anatomy = scene.anatomy.blocks[scene.layer], scene.anatomy
    halves = [("attention", block.attention, block.attention_output), ("MLP", block.mlp, block.mlp_output)]
    halves = [(name, module, output) for name, module, output in halves if module is not None]
    for name, module, output in halves:
        tensor = None if output is None else anatomy.name(output.weight)
        look_at = "that tensor and the one before it: whether they were loaded, and their scales"
        lost = partial(_scaled, [module], factor=0.0)
        yield Recipe("weights", f"gets nothing from the {name}", look_at, lost, layer=scene.layer, tensor=tensor)
        yield Recipe(
            "weights",
            f"scales the {name}'s output by {{value}}",
            look_at,
            partial(_scaled, [module]),
            Number(1.0),
            layer=scene.layer,
            tensor=tensor,
        )
    skipped = partial(_scaled, [module for _, module, _ in halves], factor=0.0)
    yield Recipe(
        "weights", "skips the whole block", "the loop over the layers, and their count", skipped, layer=scene.layer
    )
    if block.attention_output is not None:
        for head in scene.heads:
            commit = partial(_dead_head, block.attention_output, head)
            look_at = "how heads are split among shards, and that head's rows of V"
            yield Recipe(
                "weights",
                f"gets nothing from head {head}",
                look_at,
                commit,
                layer=scene.layer,
                tensor=anatomy.name(block.attention_output.weight),
            )


def scale_heads(gains: Tensor, joined: Tensor) -> Tensor:
    """`gains` is [head] or [position, head], and `joined` is what the attention's output layer is given."""
    return (joined.unflatten(-1, (gains.shape[-1], -1)) * gains.to(joined)[..., None]).flatten(-2)


def _dead_head(attention_output: nn.Module, head: int, replay: Replay) -> None:
    replay.input(attention_output, partial(scale_heads, torch.arange(replay.anatomy.heads) != head))
