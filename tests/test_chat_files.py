"""`chat` on GGUF files and folders, and the note that `weights` gives."""

from __future__ import annotations

import json
import shutil

import pytest
from huggingface_hub import snapshot_download

import logitdiff
from chat_models import FAULTS, TEMPLATE, assert_named, write_gguf, write_usual_model
from command import report, run
from support import REAL_MODEL, fields_of
from to_gguf import convert


@pytest.fixture(scope="module")
def model(tmp_path_factory):
    return write_usual_model(tmp_path_factory.mktemp("chat") / "model")


def copy_with(model, folder, **changes):
    """Each change gets the fields of the JSON file of its name."""
    shutil.copytree(model, folder, dirs_exist_ok=True)
    for name, change in changes.items():
        fields = json.loads((folder / f"{name}.json").read_text(encoding="utf-8"))
        change(fields)
        (folder / f"{name}.json").write_text(json.dumps(fields))
    return folder


def test_a_real_model_is_its_own_copy_and_transformers_departure_is_a_note():
    from tokenizers import Tokenizer
    from transformers import AutoTokenizer

    folder = snapshot_download(REAL_MODEL, allow_patterns=["*.json"])
    result = report("chat", f"hf:{REAL_MODEL}", folder)
    own = Tokenizer.from_file(f"{folder}/tokenizer.json").encode("  1").ids
    departs = AutoTokenizer.from_pretrained(folder).encode("  1") != own
    assert result["verdict"] == "identical" and ("transformers itself" in str(result["notes"])) == departs


def test_a_sound_gguf_passes(model, tmp_path):
    gguf = write_gguf(model, tmp_path / "model.gguf")
    assert logitdiff.chat(model, gguf).passed
    assert "logitdiff chat" not in str(fields_of(logitdiff.weights(model, gguf))["notes"])


@pytest.mark.parametrize("fault", FAULTS)
def test_each_fault_in_a_gguf_is_named(model, tmp_path, fault):
    assert_named(logitdiff.chat(model, write_gguf(model, tmp_path / "model.gguf", fault)), *FAULTS[fault])


@pytest.mark.parametrize(("fault", "words"), [("wrong splitter", "another splitter"), ("lost stop id", "<|stop|>")])
def test_weights_notes_a_wrong_tokenizer_without_python(model, tmp_path, monkeypatch, fault, words):
    monkeypatch.setenv("LOGITDIFF_PYTHON", "no-such-python")
    result = report("weights", model, write_gguf(model, tmp_path / "model.gguf", fault))
    assert words in result["notes"][0] and "logitdiff chat" in result["notes"][0]


def test_what_is_unknown_in_a_gguf_forbids_a_pass(model, tmp_path):
    def edit(writer):
        writer.add_tokenizer_pre("of-tomorrow")
        writer.add_eot_token_id(49152)

    convert(model, tmp_path / "model.gguf", edit=edit)
    result = logitdiff.chat(model, tmp_path / "model.gguf")
    assert result.verdict == "inconclusive" and "of-tomorrow" in result.summary, result


def test_every_spoiled_part_of_a_folder_has_its_finding(model, tmp_path):
    def spoil(tokenizer):
        vocabulary = tokenizer["model"]["vocab"]
        vocabulary["Ġzebra"], vocabulary["Ġviolin"] = vocabulary["Ġviolin"], vocabulary["Ġzebra"]
        del tokenizer["model"]["merges"][40_000]
        tokenizer["added_tokens"][2]["rstrip"] = True
        tokenizer["post_processor"] = None

    folder = copy_with(model, tmp_path, tokenizer=spoil, generation_config=lambda fields: fields.update(top_k=50))
    (folder / "chat_template.jinja").write_text(TEMPLATE.replace(" and loop.index0 > state.last_user", ""))
    summaries = " ".join(finding["summary"] for finding in logitdiff.chat(model, folder).findings)
    for words in ["at 2 ids", "merges", "marks", "puts nothing before", "keeps earlier turns' reasoning", "top_k 50"]:
        assert words in summaries


def test_a_difference_shrinks_to_a_few_characters(model, tmp_path):
    folder = copy_with(model, tmp_path, tokenizer=lambda fields: fields.update(normalizer={"type": "NFC"}))
    (finding,) = logitdiff.chat(model, folder).findings
    assert finding["pattern"] == "tokens" and len(finding["text"]) <= 2, finding


@pytest.mark.parametrize(
    ("template", "words"),
    [
        ("{% for a in range(99999) %}{% for b in range(99999) %}{% endfor %}{% endfor %}", "computes for over"),
        ("{{ 'a' * (2000000 + messages | length) }}", "million characters"),
        ("{% set n = namespace(t='a') %}{% for _ in range(50) %}{% set n.t = n.t ~ n.t %}{% endfor %}", "1 GiB"),
    ],
)
def test_a_template_is_held_to_its_bounds(model, tmp_path, template, words):
    (copy_with(model, tmp_path) / "chat_template.jinja").write_text(template)
    error = run("chat", model, tmp_path, expect=2).stderr
    assert words in error and str(tmp_path) in error


def test_a_template_reaches_nothing_outside_its_sandbox(model, tmp_path):
    mark = tmp_path / "mark"
    template = f"{{{{ cycler.__init__.__globals__.os.mkdir({str(mark)!r}) }}}}"
    (copy_with(model, tmp_path) / "chat_template.jinja").write_text(template)
    assert_named(logitdiff.chat(model, tmp_path), "template", "refuses a conversation")
    assert not mark.exists()


def test_bad_input_is_refused_with_a_next_step(model, tmp_path):
    cut = tmp_path / "cut.gguf"
    cut.write_bytes(write_gguf(model, tmp_path / "model.gguf").read_bytes()[:100_000])
    (tmp_path / "empty").mkdir()
    as_text = copy_with(model, tmp_path / "as-text", generation_config=lambda fields: fields.update(top_k="20"))
    for reference, candidate, words in [
        (model, cut, "cut.gguf"),
        (model, as_text, 'top_k: "20" is no number'),
        (model, model / "config.json", "no GGUF file"),
        (model, "localhost:8000", "write http://localhost:8000"),
        (cut, model, "Give the model first"),
        (tmp_path / "empty", model, "no tokenizer.json"),
    ]:
        with pytest.raises(logitdiff.InputError, match=words):
            logitdiff.chat(reference, candidate)
    assert not logitdiff.chat(model, tmp_path / "empty").passed
