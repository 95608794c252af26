"""Ways to spoil a sound GGUF file, in its places, its settings and its scales. Each applies to any architecture."""

from __future__ import annotations

import re
from collections import defaultdict

import gguf
import numpy as np

from to_gguf import finish

FLOAT = gguf.GGMLQuantizationType.F32
BLOCK = re.compile(r"blk\.(\d+)\.(.+)")
# These say how large things are or where they are, and llama.cpp refuses a file whose tensors do not fit them.
SIZES = re.compile(r"length|vocab_size|inner_size|_interval|leading_dense|shared_count|_step|dimension_sections")


class File:
    def __init__(self, path, seed):
        reader = gguf.GGUFReader(path)
        self.random = np.random.default_rng(seed)
        self.architecture = reader.fields["general.architecture"].contents()
        own = {key: field for key, field in reader.fields.items() if key.startswith(f"{self.architecture}.")}
        self.settings = {key: field.contents() for key, field in own.items()}
        self.types = {key: field.types for key, field in own.items()}
        self.formats = {tensor.name: tensor.tensor_type for tensor in reader.tensors}
        self.tensors = {
            tensor.name: np.array(gguf.dequantize(tensor.data, tensor.tensor_type)) for tensor in reader.tensors
        }

    def write(self, path):
        writer = gguf.GGUFWriter(path, self.architecture)
        for key, value in self.settings.items():
            kind, *inner = self.types.get(key, [gguf.GGUFValueType.FLOAT32])
            writer.add_key_value(key, value, kind, *inner)
        for name, values in self.tensors.items():
            kind = self.formats.get(name, FLOAT)
            writer.add_tensor(name, gguf.quantize(np.ascontiguousarray(values, "f"), kind), raw_dtype=kind)
        finish(writer)

    def pick(self, items):
        items = list(items)
        return items[self.random.integers(len(items))]

    def roles(self):
        """The names of each role's tensors, in the order of the layers."""
        roles = defaultdict(list)
        for name in sorted(self.tensors):
            if found := BLOCK.fullmatch(name):
                roles[found[2], self.tensors[name].shape].append(name)
        return list(roles.values())

    def roles_of_matrices(self):
        return [
            names
            for names in self.roles()
            if self.tensors[names[0]].ndim > 1 and min(self.tensors[names[0]].shape[-2:]) > 2
        ]

    def exchange(self, names, others):
        moved = dict(zip(names, others, strict=True))
        self.tensors |= {name: self.tensors[other] for name, other in moved.items()}


def layers_rotated(file):
    for names in file.roles():
        file.exchange(names, names[1:] + names[:1])


def one_role_reversed(file):
    names = file.pick(names for names in file.roles() if len(names) > 1)
    file.exchange(names, names[::-1])


def two_roles_swapped(file):
    def form(names):
        return len(names), file.tensors[names[0]].shape

    roles = file.roles()
    pairs = [(one, other) for one in roles for other in roles if one < other and form(one) == form(other)]
    one, other = file.pick(pairs)
    file.exchange(one + other, other + one)


def rows_or_experts_reordered(file):
    for name in file.pick(file.roles_of_matrices()):
        values = file.tensors[name]
        file.tensors[name] = np.concatenate([values[::2], values[1::2]])


def one_role_dropped(file):
    for name in file.pick(file.roles()):
        del file.tensors[name]


def biases_added(file):
    unbiased = [names for names in file.roles_of_matrices() if names[0].replace(".weight", ".bias") not in file.tensors]
    for name in file.pick([names for names in unbiased if names[0].endswith(".weight")] or [["output.weight"]]):
        rows = file.tensors.get(name, file.tensors["token_embd.weight"]).shape[:-1]
        file.tensors[name.replace(".weight", ".bias")] = file.random.normal(size=rows)


def one_role_scaled(file):
    for name in file.pick(file.roles()):
        file.tensors[name] *= 1.03


def one_role_zeroed(file):
    for name in file.pick(file.roles_of_matrices()):
        file.tensors[name] *= 0


def norms_less_one(file):
    norms = [name for name in file.tensors if "norm" in name] or ["token_embd.weight"]
    for name in norms:
        file.tensors[name] -= 1


def numbers_in(file):
    """YaRN's betas are rounded to a whole pair, and RoPE's keys do nothing in a model that has switched it off."""
    is_rope_off = file.settings.get(f"{file.architecture}.rope.scaling.finetuned") is False
    idle = ".rope." if is_rope_off else "yarn_beta"
    numbers = [key for key, value in file.settings.items() if type(value) in (int, float) and value]
    return [key for key in numbers if not SIZES.search(key) and idle not in key]


def one_setting_doubled(file):
    file.settings[file.pick(numbers_in(file))] *= 2


def epsilon_dropped(file):
    file.settings = {key: value for key, value in file.settings.items() if "epsilon" not in key}


def logits_capped(file):
    file.settings[f"{file.architecture}.final_logit_softcapping"] = 12.0


SPOILERS = [
    layers_rotated,
    one_role_reversed,
    two_roles_swapped,
    rows_or_experts_reordered,
    one_role_dropped,
    biases_added,
    one_role_scaled,
    one_role_zeroed,
    norms_less_one,
    one_setting_doubled,
    epsilon_dropped,
    logits_capped,
]


def spoil(sound, spoiler, seed, output):
    file = File(sound, seed)
    spoiler(file)
    file.write(output)
