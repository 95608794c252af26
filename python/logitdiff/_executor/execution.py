"""The ways to run the same tokens through a model. Each is correct, and each rounds differently.

Every mode produces rows in the order of the sequences and of their positions, so that they can be written at once.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, nullcontext
from dataclasses import dataclass
from functools import cache
from itertools import pairwise
from typing import Any

import torch
from torch import Tensor

from .._errors import InputError, refusal
from .._hooks import Sink, as_rows, find_blocks
from .._logits import wrong_shape
from .executor import Executor, logits_of
from .mode import LONGEST_WHOLE_PASS, NUDGED, Mode
from .parts import NotInPartsError, has_head_after_a_decoder, head_in_parts

# What transformers calls the cache, by version and kind of model. It goes in under the name that it came out by.
_CACHE_NAMES = ("cache", "past_key_values", "cache_params")
_GRAPH_WARM_UP_RUNS = 3

Forward = Callable[..., Any]


@dataclass
class Execution:
    """Runs sequences through a model in one mode, and hands `sink` the rows of real tokens."""

    executor: Executor
    mode: Mode
    sink: Sink
    # Whether a long sequence's attention runs in parts. If not, it may go through the cache in chunks of `long_chunk`.
    attends_in_parts: bool = False
    long_chunk: int | None = None
    _real: Tensor | None = None
    _before_call: Callable[[], None] | None = None

    def run(
        self,
        sequences: list[list[int]],
        prompt_lengths: Sequence[int | None] = (),
        before_call: Callable[[], None] | None = None,
    ) -> None:
        """The mode decode prefills a sequence's prompt, if it has a length, and otherwise only its first token."""
        self._before_call = before_call
        executor, mode = self.executor, self.mode
        with (
            executor.attending_by(mode.attention),
            executor.nudged() if mode.name == NUDGED else nullcontext(),
            _compiled(executor.model) if mode.name == "compiled" else nullcontext(),
        ):
            if mode.name == "batched":
                for start in range(0, len(sequences), mode.size):
                    self._batched(sequences[start : start + mode.size])
            else:
                self._one_by_one(sequences, prompt_lengths or [None] * len(sequences))

    def _one_by_one(self, sequences: list[list[int]], prompt_lengths: Sequence[int | None]) -> None:
        mode, size = self.mode.name, self.mode.size
        forward = _cuda_graphs(self.executor) if mode == "cuda-graph" else self.executor.call
        for tokens, prompt_length in zip(sequences, prompt_lengths, strict=True):
            if mode == "chunked":
                self._through_cache(tokens, range(size, len(tokens), size))
            elif mode == "decode":
                self._through_cache(tokens, range(prompt_length or 1, len(tokens)))
            elif self.long_chunk and len(tokens) > LONGEST_WHOLE_PASS:
                self._through_cache(tokens, range(self.long_chunk, len(tokens), self.long_chunk))
            else:
                bucket = math.ceil(len(tokens) / size) * size
                ids, mask = self._pad([tokens], bucket, left=False)
                self._one_pass(forward, ids, mask)

    def _one_pass(self, forward: Forward, ids: Tensor, mask: Tensor) -> None:
        executor, length = self.executor, ids.shape[1]
        may_be_cut = executor.is_transformers and self.mode.attention and not self.mode.is_graph
        if not (may_be_cut and (executor.is_streamed or length > LONGEST_WHOLE_PASS)):
            self._step(forward, ids, mask, attention_mask=mask, use_cache=False)
            return
        config = executor.model.config.get_text_config()
        heads = getattr(config, "num_attention_heads", None)
        has_many_scores = isinstance(heads, int) and 4 * heads * length**2 > executor.part_bytes
        rows = max(executor.part_bytes // (4 * getattr(config, "vocab_size", 1)), 1)
        with self._attention_in_parts() if self.attends_in_parts and has_many_scores else nullcontext():
            if rows < length and has_head_after_a_decoder(executor.model):
                self._head_in_parts(ids, mask, rows)
            else:
                self._step(forward, ids, mask, attention_mask=mask, use_cache=False)

    @contextmanager
    def _attention_in_parts(self) -> Iterator[None]:
        try:
            with self.executor.attending_in_parts(self.mode.attention or "eager"):
                yield
        except (InputError, MemoryError):
            raise
        except Exception as error:
            raise NotInPartsError from error

    def _head_in_parts(self, ids: Tensor, mask: Tensor, rows: int) -> None:
        self._real = mask.bool().cpu()
        if self._before_call:
            self._before_call()
        length = int(mask.sum())
        with head_in_parts(self.executor.model) as choose:
            for start in range(0, length, rows):
                choose(slice(start, min(start + rows, length)))
                logits = logits_of(self.executor.call(ids, attention_mask=mask, use_cache=False))[0]
                # A model that only borrows its head's weights gives all rows at once.
                self.sink("logits", logits[:length])
                if len(logits) >= length:
                    return
                del logits

    def emit(self, name: str, state: Tensor, *, is_needed: bool = False) -> bool:
        """Passes on a state of the running step, without its padding. Returns whether it has a row for each token."""
        assert self._real is not None
        if (rows := as_rows(state, *self._real.shape)) is not None:
            self.sink(name, rows if self._real.all() else rows[self._real.flatten().to(rows.device)])
        elif is_needed:
            raise refusal(
                f"{name} has the shape {list(state.shape)}, which is not a row for each token",
                "Leave out the layers, or choose the blocks with logitdiff.capture.",
            )
        return rows is not None

    def _step(self, forward: Forward, ids: Tensor, real: Tensor, **inputs: Any) -> Any:
        self._real = real.bool().cpu()
        if self._before_call:
            self._before_call()
        output = forward(ids, **inputs)
        logits = logits_of(output)
        if logits.numel() == 0 or not self.emit("logits", logits):
            raise wrong_shape(real.shape, logits.shape)
        return output

    def _pad(self, sequences: list[list[int]], length: int, *, left: bool) -> tuple[Tensor, Tensor]:
        ids = torch.zeros(len(sequences), length, dtype=torch.long)
        mask = torch.zeros_like(ids)
        for row, tokens in enumerate(sequences):
            place = slice(length - len(tokens), None) if left else slice(len(tokens))
            ids[row, place], mask[row, place] = torch.tensor(tokens), 1
        return ids.to(self.executor.device), mask.to(self.executor.device)

    def _batched(self, sequences: list[list[int]]) -> None:
        # Generation pads on the left, which is only correct for a model that can be told the positions.
        left = self.executor.accepts("position_ids")
        ids, mask = self._pad(sequences, max(map(len, sequences)), left=left)
        positions = {"position_ids": (mask.cumsum(1) - 1).clamp_min(0)} if left else {}
        self._step(self.executor.call, ids, mask, attention_mask=mask, use_cache=False, **positions)

    def _through_cache(self, tokens: list[int], cuts: range) -> None:
        past: dict[str, Any] = {}
        for start, end in pairwise([0, *cuts, len(tokens)]):
            ids, mask = self._pad([tokens[start:end]], end - start, left=False)
            output = self._step(self.executor.call, ids, mask, use_cache=True, **past)
            past = {name: value for name, value in output.items() if name in _CACHE_NAMES}
            if not past:
                raise refusal("the model keeps no cache", "Choose a mode other than chunked and decode.")


@contextmanager
def _compiled(model: Any) -> Iterator[None]:
    """Compiles block by block. Blocks share their code, so this takes the time of one and not of all."""
    blocks = find_blocks(model)
    for block in blocks:
        block.compile(dynamic=True)
    # Past its limit torch would run the rest eagerly, and the recording would not be what it says.
    with torch._dynamo.config.patch(recompile_limit=8 * len(blocks), fail_on_recompile_limit_hit=True):
        yield


def _cuda_graphs(executor: Executor) -> Forward:
    """Captures one graph for each bucket, and replays it for every sequence of that bucket."""

    @cache
    def capture(length: int) -> tuple[Any, Tensor, Tensor, Any]:
        ids = torch.zeros(1, length, dtype=torch.long, device=executor.device)
        mask = torch.ones_like(ids)
        side = torch.cuda.Stream()
        side.wait_stream(torch.cuda.current_stream())
        with torch.cuda.stream(side):
            for _ in range(_GRAPH_WARM_UP_RUNS):
                executor.call(ids, attention_mask=mask, use_cache=False)
        torch.cuda.current_stream().wait_stream(side)
        graph = torch.cuda.CUDAGraph()
        with torch.cuda.graph(graph):
            output = executor.call(ids, attention_mask=mask, use_cache=False)
        return graph, ids, mask, output

    def replay(input_ids: Tensor, attention_mask: Tensor, **_fixed: Any) -> Any:
        with torch.cuda.device(executor.device):
            graph, ids, mask, output = capture(input_ids.shape[1])
            ids.copy_(input_ids)
            mask.copy_(attention_mask)
            graph.replay()
        return output

    return replay
