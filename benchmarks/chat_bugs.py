"""Rebuilds ten publicly reported bugs of templates, tokenizers and parsers, and runs `chat` on each.

    python benchmarks/chat_bugs.py

Each is rebuilt from its report's symptom, on llama-server or in a GGUF file. A parser's bug is made by a proxy that
spoils the server's replies.
"""

from __future__ import annotations

import json
import re
import sys
import tempfile
from collections.abc import Callable
from pathlib import Path

sys.path.insert(0, str(Path(__file__).parent.parent / "tests"))

import logitdiff
from chat_models import BOS, TEMPLATE, write_chat_model
from serving import gateway, llama_server
from to_gguf import convert

# These take the end of a turn from the tokenizer, and have a system message by default.
OWN = TEMPLATE.replace("{{- '<|im_end|>\\n' -}}\n{%- endfor", "{{- eos_token + '\\n' -}}\n{%- endfor").replace(
    "{%- if tools -%}",
    "{%- if not tools and messages[0].role != 'system' %}{{ '<|im_start|>system\\nHelp.<|im_end|>\\n' }}{% endif -%}"
    "{%- if tools -%}",
)
ESCAPING = r"tool | tojson | replace('<', '\\u003c') | replace('&', '\\u0026')"


def with_template(old: str, new: str) -> dict:
    assert old in OWN
    return {"edit": lambda writer: writer.add_chat_template(OWN.replace(old, new))}


def without_the_last_brace_of_a_stream(_: bytes, reply: bytes) -> bytes:
    return re.sub(rb'\}"(\}\}\]\}\}\].*?\n\ndata: [^\n]*"finish_reason":"tool_calls")', rb'"\1', reply)


def with_only_the_first_argument(_: bytes, reply: bytes) -> bytes:
    if not reply.startswith(b'{"choices"'):
        return reply
    fields = json.loads(reply)
    for call in fields["choices"][0].get("message", {}).get("tool_calls", []):
        arguments = json.loads(call["function"]["arguments"])
        call["function"]["arguments"] = json.dumps(dict(list(arguments.items())[:1]))
    return json.dumps(fields).encode()


BUGS = {
    "abetlen/llama-cpp-python 1486, tojson escapes HTML": with_template("tool | tojson", ESCAPING),
    "utilityai/llama-cpp-rs 1096, a built-in format stands in for the template": {"flags": ["--no-jinja"]},
    "vllm-project/vllm 20717, a template's indents reach the prompt": with_template(
        "{{- text_of", "{{ '    ' + text_of"
    ),
    "ngxson/wllama 127, eos_token is empty": with_template("eos_token + ", ""),
    "EricLBuehler/mistral.rs 2363, compact tools": with_template(
        "tool | tojson", "tool | tojson(separators=(',', ':'))"
    ),
    "ggml-org/llama.cpp 23252, another pattern splits": {"edit": lambda writer: writer.add_tokenizer_pre("tekken")},
    "ggml-org/llama.cpp 9692, no merges": {
        "edit": lambda writer: writer.kv_data[0].pop("tokenizer.ggml.merges"),
        "is_served": False,
    },
    "ggml-org/llama.cpp 2865, byte pairs marked as SentencePiece": {
        "edit": lambda writer: writer.add_tokenizer_model("llama"),
        "is_served": False,
    },
    "vllm-project/vllm 10395, streamed arguments lose a bracket": {"change": without_the_last_brace_of_a_stream},
    "yigit353/langchain-qwq 19, a call loses its second argument": {"change": with_only_the_first_argument},
}


def check(
    model: Path,
    edit: Callable[..., object] = lambda _: None,
    flags: tuple[str, ...] = (),
    change: Callable[[bytes, bytes], bytes] = lambda _, reply: reply,
    is_served: bool = True,
) -> logitdiff.Report:
    file = model.with_suffix(".gguf")
    convert(model, file, edit=edit)
    if not is_served:
        return logitdiff.chat(model, file)
    with llama_server(file, "-c", 2048, *flags) as url, gateway(url, routes=None, change=change) as proxy:
        return logitdiff.chat(model, proxy)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        markers = ["<think>", "</think>", "<tool_call>", "</tool_call>"]
        model = write_chat_model(Path(scratch, "model"), OWN, added=markers, bos=BOS)
        for name, bug in {"no bug": {}, **BUGS}.items():
            report = check(model, **bug)
            print(f"{name}\n    {report.verdict}: {[finding['summary'] for finding in report.findings]}", flush=True)
