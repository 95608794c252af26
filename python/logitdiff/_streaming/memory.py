"""What memory is free, what a model needs, and how a streamed one shares out what there is."""

from __future__ import annotations

import ctypes
import math
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import psutil
import torch

from .._errors import TooLittleMemoryError
from .._executor.mode import LONGEST_WHOLE_PASS
from .._executor.parts import LARGEST_PART

# The command itself, while it reads a tokenizer or compares checkpoints.
_COMMAND_BYTES = 100_000_000
# The rest is left to other programs, and to errors of the estimates here.
_SHARE_OF_WHAT_IS_FREE = 0.85
_SMALLEST_PART = 4 << 20
# At one time there is a piece in three dtypes, the logits that are being summed up from a head's slices, and a few
# copies of one part of the logits or of the attention scores.
PARTS_OF_UNFINISHED_LOGITS = 4
_PARTS_AT_ONCE = 3 + PARTS_OF_UNFINISHED_LOGITS + 3
# A lane's copy of one module's attributes.
_BYTES_FOR_A_MODULE = 2000


@dataclass(frozen=True)
class Sizes:
    """What decides a model's need of memory."""

    weights: int
    # The largest matrix that is not read in slices.
    largest_piece: int
    modules: int
    hidden: int
    # The most values that a matrix in a block gives for one token.
    widest: int
    heads: int
    vocabulary: int

    @classmethod
    def of(cls, model: Any) -> Sizes:
        """`model` needs no values."""
        config = model.config.get_text_config()
        hidden, heads, vocabulary = (
            _number(config, name) for name in ("hidden_size", "num_attention_heads", "vocab_size")
        )
        shapes = [weight.shape for weight in model.parameters()]
        matrices = [shape for shape in shapes if len(shape) > 1 and shape[0] < vocabulary] or shapes
        return cls(
            weights=sum(shape.numel() for shape in shapes),
            largest_piece=max((shape[1:].numel() for shape in shapes if len(shape) > 2), default=0),
            modules=len(list(model.modules())),
            hidden=hidden,
            widest=max((max(shape[-2:], default=0) for shape in matrices), default=0),
            heads=heads,
            vocabulary=vocabulary,
        )

    def of_a_lane(self, tokens: int, part_bytes: int) -> int:
        """The residual stream and what waits beside it, the inside of an MLP, and eager attention's weights."""
        scores = 4 * self.heads * tokens**2
        activations = 4 * tokens * (8 * self.hidden + 3 * self.widest)
        return activations + (scores if scores <= part_bytes else 0) + _BYTES_FOR_A_MODULE * self.modules

    def when_loaded(self, dtype_bytes: int, stored_bytes: int, longest: int) -> int:
        """The files are mapped or decoded beside the weights while those are loaded."""
        whole = min(longest, LONGEST_WHOLE_PASS)
        one_pass = 3 * 4 * whole * max(self.heads * whole, self.vocabulary)
        in_parts = 4 * LARGEST_PART if longest > whole else 0
        return self.weights * (dtype_bytes + stored_bytes) + self.of_a_lane(longest, 0) + max(one_pass, in_parts)


class Allowance:
    """How large this process may grow. In the user's own process, `given` bounds only what we add."""

    def __init__(self, given: int | None, is_own_process: bool) -> None:
        self._process = psutil.Process()
        start = self._process.memory_info()
        # The most bytes of mapped files that count.
        self._most_shared: float = math.inf
        # What counts against a given bound besides this process, and what of this process does not.
        self._elsewhere = _COMMAND_BYTES if is_own_process else -start.rss
        self._is_given = given is not None
        if given is None:
            given = start.rss + self._elsewhere + int(_SHARE_OF_WHAT_IS_FREE * free_memory())
        self.total = given

    @property
    def used(self) -> int:
        now = self._process.memory_info()
        return int(now.rss - max(getattr(now, "shared", 0) - self._most_shared, 0) + self._elsewhere)

    @property
    def room(self) -> int:
        return self.total - self.used

    def ignore_files_mapped_from_now(self) -> None:
        """The system takes their pages back when it needs them."""
        self._most_shared = getattr(self._process.memory_info(), "shared", 0)

    def make_room_for(self, size: int) -> None:
        """Estimates can be wrong. Stopping with a message is better than being killed without one."""
        if self.room < size + self.total // 8:
            _return_freed_memory()
            if self.room < size:
                raise self.too_little(self.used + size)

    def too_little(self, needed: int) -> TooLittleMemoryError:
        has = f"{size_in_words(self.total)} are {'allowed' if self._is_given else 'free'}"
        next_step = "Raise --memory (in Python, memory=)" if self._is_given else "Free some memory"
        return TooLittleMemoryError(
            f"even streamed it needs about {size_in_words(needed)} of memory, and only {has}."
            f"\n{next_step}, or give shorter prompts."
        )


@dataclass(frozen=True)
class Shares:
    # The most bytes of a piece of the weights, of some rows of logits, and of some rows of attention scores.
    part: int
    lanes: int

    @classmethod
    def of(cls, sizes: Sizes, longest: int, allowance: Allowance, device: torch.device) -> Shares:
        """Raises `InputError` if not even one lane fits."""
        _return_freed_memory()
        room = min(allowance.room, free_on(device)) if device.type == "cuda" else allowance.room
        spare = room - 10 * sizes.largest_piece - sizes.of_a_lane(longest, 0)
        least = (_PARTS_AT_ONCE + 1) * _SMALLEST_PART
        if spare < least:
            raise allowance.too_little(allowance.total + least - spare)
        # Half is for more lanes, since each lane that must wait costs a reading.
        part = min(max(spare // (2 * _PARTS_AT_ONCE), _SMALLEST_PART), LARGEST_PART)
        return cls(part, lanes=sizes.of_a_lane(longest, 0) + spare - _PARTS_AT_ONCE * part)


def free_on(device: torch.device) -> int:
    return int(_SHARE_OF_WHAT_IS_FREE * torch.cuda.mem_get_info(device)[0])


def free_memory(groups: Path = Path("/sys/fs/cgroup"), membership: Path = Path("/proc/self/cgroup")) -> int:
    """Within a container, the system's own figure is the whole machine's."""
    free = [psutil.virtual_memory().available]
    with suppress(OSError):
        for line in membership.read_text().splitlines():
            _, controllers, path = line.split(":", 2)
            if controllers == "":
                free += _free_in_groups(groups, path, "memory.max", "anon")
            elif "memory" in controllers.split(","):
                free += _free_in_groups(groups / "memory", path, "memory.limit_in_bytes", "total_rss")
    return int(min(free))


def _free_in_groups(root: Path, path: str, limit_file: str, usage_key: str) -> list[int]:
    """Of a control group and those above it. Their page cache is free to take."""
    own, free = Path(path.lstrip("/")), []
    for group in (own, *own.parents):
        # A container sees its own group as the root, and a group without a limit says "max".
        with suppress(OSError, ValueError, KeyError):
            usage = dict(line.split() for line in (root / group / "memory.stat").read_text().splitlines())
            free.append(int((root / group / limit_file).read_text()) - int(usage[usage_key]))
    return free


def size_in_words(size: float) -> str:
    if size < 1e9:
        return f"{size / 1e6:.0f} MB"
    return f"{size / 1e9:,.0f} GB" if size >= 1e10 else f"{size / 1e9:.1f} GB"


def _number(config: Any, name: str) -> int:
    """Some families have one for each layer."""
    value = getattr(config, name, None) or 1
    return int(max(value) if isinstance(value, list | tuple) else value)


def _return_freed_memory() -> None:
    """glibc keeps what was freed between blocks that are still in use. Other C libraries lack this function."""
    with suppress(OSError, AttributeError, TypeError):
        ctypes.CDLL(None).malloc_trim(0)
