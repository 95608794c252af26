"""Asks the worker directly, with requests that the command's flags do not reach."""

from __future__ import annotations

import json
from pathlib import Path

from logitdiff._protocol import Arithmetic, Inputs, Model, Outputs, Score, Tokenize
from logitdiff._worker.worker import Worker
from support import BUILT_IN_PROMPTS


def score_request(
    model, output, tokens, precision="fp32", mode="eager", *, prompt_lengths=(), device="cpu", adapter=None, **outputs
) -> Score:
    return Score(
        model=Model(name=str(model), device=device, adapter=adapter),
        inputs=Inputs(tokens=tokens, prompt_lengths=list(prompt_lengths)),
        arithmetic=Arithmetic(precision=precision, mode=mode),
        outputs=Outputs(**outputs),
        file=str(output),
    )


def record(model, output: Path, *arguments, **options) -> Path:
    Worker().reply(score_request(model, output, *arguments, **options))
    return output


def built_in_tokens(model: str) -> list[list[int]]:
    prompts = json.loads(BUILT_IN_PROMPTS.read_bytes())
    return Worker().reply(Tokenize(model=Model(name=model), prompts=prompts, cut_to_context=True)).tokens
