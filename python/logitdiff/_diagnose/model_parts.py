"""Finds the parts of a language model, by the names and types that the families of transformers share."""

from __future__ import annotations

import inspect
from dataclasses import dataclass
from typing import Any

from torch import nn

from .._hooks import SUBLAYERS, TOWERS, child, find_blocks, find_mixture

# The names that the families give to these modules.
_ATTENTION_OUTPUTS = ("o_proj", "out_proj", "c_proj", "dense", "wo", "proj")
_MLP_OUTPUTS = ("down_proj", "c_proj", "dense_4h_to_h", "fc2", "fc_out", "w2", "wo")
_ACTIVATIONS = ("act_fn", "act", "activation_fn", "activation", "gelu_impl")
EPSILON_ATTRIBUTES = ("variance_epsilon", "eps", "epsilon")


@dataclass(frozen=True)
class Block:
    """One layer of the model. A part is None where the block has none, or calls it by an unknown name."""

    layer: int
    module: nn.Module
    attention: nn.Module | None
    # The projection that follows the heads.
    attention_output: nn.Module | None
    mlp: nn.Module | None
    # The down projection.
    mlp_output: nn.Module | None
    router: nn.Module | None
    experts: nn.Module | None

    @classmethod
    def of(cls, layer: int, module: nn.Module) -> Block:
        attention, mlp = child(module, SUBLAYERS["attention"]), child(module, SUBLAYERS["mlp"])
        router, experts = find_mixture(module) or (None, None)
        attention_output = None if attention is None else _projection(attention, _ATTENTION_OUTPUTS)
        mlp_output = _projection(module if mlp is None else mlp, _MLP_OUTPUTS)
        return cls(layer, module, attention, attention_output, mlp, mlp_output, router, experts)

    @property
    def tells_experts_their_gates(self) -> bool:
        """Llama 4 scales the experts' inputs instead, so that no hook on them can change the routing."""
        return self.experts is not None and len(inspect.signature(self.experts.forward).parameters) >= 3

    @property
    def mixer(self) -> nn.Module | None:
        """A recurrent or linear-attention layer. Each kind has a convolution of each channel by itself."""
        for module in self.module.modules():
            if any(isinstance(own, nn.Conv1d) and own.groups > 1 for own in module.children()):
                return module
        return None

    @property
    def norms(self) -> list[nn.Module]:
        return [module for module in self.module.modules() if is_norm(module)]

    @property
    def activations(self) -> list[nn.Module]:
        found = (child(module, _ACTIVATIONS) for module in self.module.modules())
        # Some families have a whole GLU under such a name, which takes two inputs.
        return [own for own in found if own is not None and len(inspect.signature(own.forward).parameters) == 1]


def _projection(module: nn.Module, names: tuple[str, ...]) -> nn.Module | None:
    """None where that name holds several modules, and not one matrix."""
    found = child(module, names)
    return found if hasattr(found, "weight") else None


class ModelParts:
    def __init__(self, model: nn.Module) -> None:
        self.model = model
        self.blocks = [Block.of(layer, module) for layer, module in enumerate(find_blocks(model))]
        self._names: dict[int, str] = {id(module): name for name, module in model.named_modules()}
        self._names |= {id(parameter): name for name, parameter in model.named_parameters()}
        self._names |= {id(buffer): name for name, buffer in model.named_buffers()}
        in_blocks = {id(module) for block in self.blocks for module in block.module.modules()}
        of_text = [
            module for name, module in model.named_modules() if not TOWERS.search(name) and "projector" not in name
        ]
        outside = [module for module in of_text if id(module) not in in_blocks]
        self.outer_norms = [module for module in outside if is_norm(module)]
        self.embeddings = [module for module in outside if isinstance(module, nn.Embedding)]
        self.rotaries = [module for module in of_text if "Rotary" in type(module).__name__]
        self.forward_arguments = inspect.signature(model.forward).parameters.keys()

    def name(self, part: Any) -> str:
        """The path of a module or a parameter, such as "model.layers.3.mlp"."""
        return self._names[id(part)]

    def setting(self, name: str) -> Any:
        """A value of the model's configuration, or None."""
        config = getattr(self.model, "config", None)
        config = getattr(config, "text_config", None) or config
        # A setting that differs by layer, as Gemma 4's head size does, raises if it is read as an attribute.
        stated = getattr(config, "__dict__", {})
        return stated[name] if name in stated else getattr(config, name, None)

    def type_of(self, block: Block) -> str | None:
        types = self.setting("layer_types") or ()
        return str(types[block.layer]) if len(types) == len(self.blocks) else None

    @property
    def heads(self) -> int:
        return int(self.setting("num_attention_heads") or 0)


def is_norm(module: nn.Module) -> bool:
    return "Norm" in type(module).__name__


def epsilon_of(norm: nn.Module) -> float:
    return next((getattr(norm, name) for name in EPSILON_ATTRIBUTES if hasattr(norm, name)), 0.0)
