"""`chat` on a real Ollama, whose templates are Go's."""

from __future__ import annotations

import pytest

import logitdiff
from chat_models import BOS, FAULTS, SECOND_STOP, assert_named, parts_of, write_gguf, write_usual_model
from serving import OLLAMA, ollama_server

pytestmark = pytest.mark.skipif(OLLAMA is None, reason="no real Ollama was tested: ollama is not on the PATH")

MESSAGES = "{{ range .Messages }}<|im_start|>{{ .Role }}\n{{ .Content }}<|im_end|>\n{{ end }}"
SOUND = MESSAGES + "<|im_start|>assistant\n"
TRIM = '{{ if and . (eq (slice . 0 1) " " "\\n") }}{{ template "trim" (slice . 1) }}{{ else }}{{ . }}{{ end }}'
TOOLS = "<|im_start|>system\nYou can call these:\n{{ range .Tools }}{{ json . }}\n{{ end }}<|im_end|>\n"
TEMPLATES = {
    "wrong template": "{{ range .Messages }}[{{ .Role }}]: {{ .Content }}\n{{ end }}[assistant]:",
    "lost generation prompt": MESSAGES,
    "trimmed content": '{{ define "trim" }}'
    + TRIM
    + "{{ end }}"
    + SOUND.replace(".Content", 'template "trim" .Content'),
    # Ollama itself writes a schema's keys in its own order.
    "reordered tool keys": "{{ if .Tools }}" + TOOLS + "{{ end }}" + SOUND,
    "doubled BOS": BOS + SOUND,
}


@pytest.fixture(scope="module")
def chat_with(tmp_path_factory):
    folder = tmp_path_factory.mktemp("chat-ollama")
    model = write_usual_model(folder / "model")
    with ollama_server(folder, context=2048) as (url, create):

        def chat_with(fault):
            write_gguf(model, folder / "model.gguf", None if fault in TEMPLATES else fault)
            stop = "" if fault == "lost stop id" else f"PARAMETER stop {SECOND_STOP}"
            template = f'TEMPLATE """{TEMPLATES.get(fault, SOUND)}"""'
            (folder / "Modelfile").write_text(f"FROM ./model.gguf\n{template}\nPARAMETER num_thread 1\n{stop}\n")
            name = str(fault).replace(" ", "-")
            create(name)
            return logitdiff.chat(f"hf:{model}", f"{url},model={name}")

        yield chat_with


def test_a_sound_model_passes_and_says_what_was_left_out(chat_with):
    report = chat_with(None)
    parts = parts_of(report)
    assert report.passed and "texts" in parts["tokens"]["coverage"], report
    assert "does not support tools" in parts["template"]["gaps"][0] and parts["parsers"]["verdict"] is None, report


@pytest.mark.parametrize("fault", FAULTS)
def test_each_fault_is_named(chat_with, fault):
    assert_named(chat_with(fault), *FAULTS[fault])
