"""Holds real chat templates against llama-server's rendering and parsing of the same template.

    python benchmarks/chat_templates.py TEMPLATE.jinja...

llama.cpp's repository has many in models/templates. Each is given to a tiny random model, whose tokenizer gets the
template's markers as added tokens. $LOGITDIFF names the program, and $LLAMA_CPP_BIN the folder of llama-server.
"""

from __future__ import annotations

import json
import os
import re
import subprocess
import sys
import tempfile
import time
from pathlib import Path

sys.path.insert(0, str(Path(__file__).parent.parent / "tests"))

from transformers.utils.chat_template_utils import render_jinja_template

from chat_models import write_chat_model
from serving import llama_server
from to_gguf import convert

FORMS = [r"<\|[\w:.]+\|?>", r"<\w+\|>", r"<\uff5c[\w▁]+\uff5c>", r"<\w+_of_\w+>", r"\[/?[A-Z_]{4,}\]", r"\[e~\["]
MARKER = re.compile("|".join([*FORMS, r"</?(?:\w+:)?(?:think|tool_call)>"]))
BOS, EOS = "<|own_bos|>", "<|own_eos|>"


def stops_of(template: str, markers: list[str]) -> list[str]:
    """The marker that ends an answer, and those by which some families end a call."""
    messages = [{"role": "user", "content": "Hi"}, {"role": "assistant", "content": "ANSWER"}]
    (prompt,), _ = render_jinja_template([messages], [], chat_template=template, bos_token=BOS, eos_token=EOS)
    after = MARKER.findall(prompt.rpartition("ANSWER")[2])
    return [*(after[-1:] or [EOS]), *{"<|call|>", "<|eom_id|>", "<|tool_response>"}.intersection(markers)]


def check(path: Path, folder: Path) -> None:
    template = path.read_text(encoding="utf-8")
    markers = sorted(set(MARKER.findall(template)))
    stops = stops_of(template, markers)
    model = write_chat_model(
        folder / "model",
        template,
        added=[marker for marker in markers if marker not in stops],
        bos=BOS if "bos_token" in template else None,
        stops=stops,
    )
    convert(model, folder / "model.gguf")
    with llama_server(folder / "model.gguf", "-c", 4096, "--parallel", 1) as url:
        start = time.monotonic()
        command = [os.environ.get("LOGITDIFF", "logitdiff"), "chat", f"hf:{model}", url, "--json", "-"]
        report = json.loads(subprocess.run(command, stdout=subprocess.PIPE).stdout)
    parts = {part["part"]: part for part in report["parts"]}
    print(f"\n{path.stem}: {report['verdict']} in {time.monotonic() - start:.0f} s")
    for name in ("template", "parsers"):
        print(f"  {name}: {parts[name]['coverage']} {parts[name]['gaps'] or ''}")
    for finding in report["findings"]:
        print(f"  - {finding['pattern']}: {finding['summary']}")
        for key in ("evidence", "reference", "candidate"):
            print(f"      {finding.get(key, '')!r:.300}")


if __name__ == "__main__":
    for name in sys.argv[1:]:
        with tempfile.TemporaryDirectory() as scratch:
            try:
                check(Path(name), Path(scratch))
            except Exception as error:
                print(f"\n{Path(name).stem}: not run, {str(error)[-200:]!r}")
