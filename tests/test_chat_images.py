"""Pictures, on a real llama-server with a tiny random LLaVA."""

from __future__ import annotations

import json

import pytest

import logitdiff
from chat_models import TEMPLATES, assert_named, parts_of
from serving import LLAMA_SERVER, gateway, llama_server
from support import fields_of

pytestmark = pytest.mark.skipif(
    LLAMA_SERVER is None, reason="no real server was tested: llama-server is neither on the PATH nor in $LLAMA_CPP_BIN"
)
# llama-server gives this template one text, with a marker for each picture. The second is moved to the end.
MISPLACING = (
    (TEMPLATES / "pictures.jinja")
    .read_text()
    .replace(
        "{{- message.content -}}",
        """{%- set pieces = message.content.split('<__media') -%}
    {%- if pieces | length == 3 -%}
        {%- set last = pieces[2].split('>') -%}
        {{- pieces[0] + '<__media' + pieces[1] + last[1] + '<__media' + last[0] + '>' -}}
    {%- else %}{{ message.content }}{% endif -%}""",
    )
)


@pytest.fixture(scope="module")
def model(tmp_path_factory):
    from vision_models import write_llava

    return write_llava(tmp_path_factory.mktemp("llava"))


def serving(model, *flags):
    return llama_server(model / "text.gguf", "--mmproj", model / "pictures.gguf", "-c", 2048, *flags)


def test_a_sound_server_passes(model):
    with serving(model) as url:
        report = logitdiff.chat(f"hf:{model}", url)
    assert report.passed and "3 requests" in parts_of(report)["images"]["coverage"], report


def test_a_misplaced_second_picture(model, tmp_path):
    (tmp_path / "template.jinja").write_text(MISPLACING)
    with serving(model, "--chat-template-file", tmp_path / "template.jinja") as url:
        report = logitdiff.chat(f"hf:{model}", url)
    assert_named(report, "media", "in another place")
    assert report.findings[0]["candidate"].endswith("Compare both. [picture]"), report


def test_a_wrong_resize_shows_in_the_tokens(model, tmp_path):
    from vision_models import write_llava

    with serving(write_llava(tmp_path, size=48)) as url:
        assert_named(logitdiff.chat(f"hf:{model}", url), "media", "another number of tokens")


@pytest.mark.parametrize("pads", [True, False])
def test_compare_sees_a_crop_that_keeps_the_number_of_tokens(model, pads):
    """llama.cpp's LLaVA puts the class token last, and so agrees with no resize. transformers answers in its place."""
    from vision_models import answer_of

    def answer(request, reply):
        return json.dumps(answer_of(model, json.loads(request), pads)).encode() if b"image_url" in request else reply

    # Each position of the built-in prompts takes a request, and a short context leaves out the long ones.
    with serving(model, "-c", 256) as url, gateway(url, routes=None, change=answer) as server:
        report = logitdiff.compare(f"hf:{model}", f"{server},generate=4", precision="fp16")
    assert report.verdict == ("noise" if pads else "diverged"), report
    assert ("pictures pass too" if pads else "Text alone passes") in " ".join(fields_of(report)["notes"]), report
