"""Renders a chat template in the sandbox of transformers, and adds bounds on its time, memory and output."""

from __future__ import annotations

import json
import signal
import sys
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from datetime import datetime, timedelta
from functools import cache
from pathlib import Path
from typing import Any
from unittest.mock import patch

from .._errors import Declined, InputError, refusal
from .._protocol import Render

# Real templates take milliseconds, and give a few kilobytes.
_MOST_SECONDS = 5
_MOST_BYTES_OF_MEMORY = 1 << 30
_MOST_CHARACTERS = 1 << 20


def render(request: Render) -> str:
    body, tokenizer = json.loads(request.body), _any_tokenizer()
    if not request.keeps_arguments_as_text:
        for call in (call for message in body["messages"] for call in message.get("tool_calls", ())):
            call["function"]["arguments"] = json.loads(call["function"]["arguments"])
    variables = json.loads(request.variables) | body.get("chat_template_kwargs", {})
    with ExitStack() as stack:
        if request.day is not None:
            today = datetime.now() + timedelta(days=request.day)
            variables["date_string"] = today.strftime("%d %b %Y")
            stack.enter_context(patch("transformers.utils.chat_template_utils.datetime")).now.return_value = today
        try:
            with bounded():
                prompt = tokenizer.apply_chat_template(
                    body["messages"],
                    tools=body.get("tools"),
                    chat_template=request.template,
                    add_generation_prompt=body.get("add_generation_prompt", True),
                    continue_final_message=body.get("continue_final_message", False),
                    tokenize=False,
                    **variables,
                )
                if len(prompt) > _MOST_CHARACTERS:
                    raise _past_a_bound("writes over a million characters")
        except InputError:
            raise
        except ImportError as error:
            raise refusal(str(error), "Install jinja2.") from error
        except Exception as error:
            raise Declined(str(error).strip()[:200]) from error
    return str(prompt)


@contextmanager
def bounded() -> Iterator[None]:
    """Where the system has no timer, the program that started this process ends it."""
    with ExitStack() as stack:
        if sys.platform != "win32":
            stack.enter_context(_within_time())
        if sys.platform == "linux":
            stack.enter_context(_within_memory())
        try:
            yield
        except MemoryError:
            raise _past_a_bound("takes over 1 GiB of memory") from None


@contextmanager
def _within_time() -> Iterator[None]:
    def give_up(*_: object) -> None:
        raise _past_a_bound(f"computes for over {_MOST_SECONDS} s")

    # It counts the time of the CPU, so that a busy machine is no fault of the template's.
    signal.signal(signal.SIGPROF, give_up)
    signal.setitimer(signal.ITIMER_PROF, _MOST_SECONDS)
    try:
        yield
    finally:
        signal.setitimer(signal.ITIMER_PROF, 0)


@contextmanager
def _within_memory() -> Iterator[None]:
    import resource

    before = resource.getrlimit(resource.RLIMIT_AS)
    in_use = int(Path("/proc/self/statm").read_text().split()[0]) * resource.getpagesize()
    limits = [limit for limit in (*before, in_use + _MOST_BYTES_OF_MEMORY) if limit != resource.RLIM_INFINITY]
    resource.setrlimit(resource.RLIMIT_AS, (min(limits), before[1]))
    try:
        yield
    finally:
        resource.setrlimit(resource.RLIMIT_AS, before)


def _past_a_bound(clause: str) -> InputError:
    return refusal(f"its chat template {clause}", "No real template does that. Do not trust this one.")


@cache
def _any_tokenizer() -> Any:
    """Rendering needs no vocabulary, and the special tokens come with each request."""
    import tokenizers
    from transformers import PreTrainedTokenizerFast

    return PreTrainedTokenizerFast(tokenizer_object=tokenizers.Tokenizer(tokenizers.models.BPE()))
