"""`chat` on a live vLLM: sound, and with each of the tests' faults. The server is started anew for each.

python benchmarks/chat_vllm.py LAUNCHER...

The launcher is given a model's folder, a port and vLLM's flags, and must bind to 127.0.0.1.
"""

from __future__ import annotations

import json
import shutil
import sys
import tempfile
import time
from pathlib import Path

sys.path.insert(0, str(Path(__file__).parent.parent / "tests"))

from huggingface_hub import snapshot_download

import logitdiff
from chat_models import FAULTS, FAULTY_TEMPLATES, write_usual_model
from serving import free_port, running
from support import REAL_MODEL

PARSERS = ["--enable-auto-tool-choice", "--tool-call-parser", "hermes"]


def spoiled(model: Path, fault: str) -> Path:
    folder = Path(shutil.copytree(model, model.with_name(fault)))
    if fault in FAULTY_TEMPLATES:
        (folder / "chat_template.jinja").write_text(FAULTY_TEMPLATES[fault])
    if fault == "lost stop id":
        (folder / "generation_config.json").write_text(json.dumps({"top_k": 20}))
    if fault == "wrong splitter":
        tokenizer = json.loads((folder / "tokenizer.json").read_text())
        tokenizer["pre_tokenizer"] = tokenizer["pre_tokenizer"]["pretokenizers"][-1]
        (folder / "tokenizer.json").write_text(json.dumps(tokenizer))
    return folder


def check(name: str, reference: Path, served: Path, launcher: list[str], flags: list[str], log: Path) -> None:
    port = free_port()
    url = f"http://127.0.0.1:{port}"
    with running([*launcher, served, port, "--dtype", "bfloat16", *flags], f"{url}/health", log):
        start = time.monotonic()
        report = logitdiff.chat(reference, url)
    print(f"== {name}, in {time.monotonic() - start:.0f} s\n{report}\n", flush=True)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        model, log = write_usual_model(Path(scratch, "model")), Path(scratch, "log")
        real = Path(snapshot_download(REAL_MODEL, allow_patterns=["*.json", "model.safetensors"]))
        check(REAL_MODEL, real, real, sys.argv[1:], [], log)
        check("sound", model, model, sys.argv[1:], PARSERS, log)
        for fault in FAULTS:
            check(fault, model, spoiled(model, fault), sys.argv[1:], PARSERS, log)
        check("other defaults", model, model, sys.argv[1:], ["--override-generation-config", '{"top_k": 5}'], log)
