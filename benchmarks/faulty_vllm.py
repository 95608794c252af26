"""vLLM 0.32.0 on a CPU, with a fault that is switched while it runs: write its name to the file $FAULT_FILE.

Each is modelled on a bug that an engine has fixed:

    edge-write     a decode step at the start of a block writes its keys and values to the wrong block (TensorRT-LLM)
    rows-swapped   from a batch of four, the last two requests get each other's logits (llama.cpp)
    cached-block   the step after a cache hit reads the first cached block in place of the last (SGLang)
    best-dropped   from a batch of six, sampling drops the best token (an approximate top-k)
    long-trim      past 256 tokens, a decode step no longer sees the first block (mlx-lm)

The arguments are those of vLLM's server. Give it --host 127.0.0.1 --block-size 32 --enforce-eager.
"""

from __future__ import annotations

import os
from pathlib import Path

BLOCK = 32


def fault() -> str:
    return Path(os.environ["FAULT_FILE"]).read_text().strip()


def patch_the_model() -> None:
    from vllm.forward_context import get_forward_context
    from vllm.v1.worker.cpu_model_runner import CPUModelRunner

    forward, started = CPUModelRunner._model_forward, set()

    def faulty_forward(self, input_ids=None, positions=None, **rest):
        context, name = get_forward_context(), fault()
        if not context.attn_metadata:
            return forward(self, input_ids=input_ids, positions=positions, **rest)
        metadata = next(iter(context.attn_metadata.values()))
        blocks = metadata.block_table = metadata.block_table.clone()
        requests, starts = self.input_batch.req_ids[: self.input_batch.num_reqs], self.query_start_loc.np
        for index, request in enumerate(requests):
            position = int(positions[starts[index]])
            decodes = position >= self.input_batch.num_prompt_tokens[index]
            if name == "edge-write" and decodes and position % BLOCK == 0:
                for slots in context.slot_mapping.values():
                    slots[starts[index]] = 0
            if name == "cached-block" and request not in started and position >= 2 * BLOCK:
                blocks[index, position // BLOCK - 1] = blocks[index, 0]
            if name == "long-trim" and decodes and position >= 256:
                blocks[index, 0] = blocks[index, 1]
            started.add(request)
        states = forward(self, input_ids=input_ids, positions=positions, **rest)
        if name == "rows-swapped" and len(requests) >= 4:
            last_two = [starts[len(requests) - 1] - 1, starts[len(requests)] - 1]
            states[last_two] = states[last_two[::-1]]
        return states

    CPUModelRunner._model_forward = faulty_forward


def patch_the_sampler() -> None:
    from vllm.v1.sample.sampler import Sampler

    sample = Sampler.sample

    def faulty_sample(self, logits, settings, *rest, **more):
        if fault() == "best-dropped" and len(logits) >= 6 and settings.all_random:
            logits = logits.scatter(1, logits.argmax(1, keepdim=True), -1e4)
        return sample(self, logits, settings, *rest, **more)

    Sampler.sample = faulty_sample


# The engine's own process imports this file under that name.
if __name__ == "__mp_main__":
    patch_the_model()
    patch_the_sampler()
if __name__ == "__main__":
    from vllm.entrypoints.launchers.api_server.entry import main

    main()
