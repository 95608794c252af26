"""Real tokenizers of each kind, from the Hugging Face hub and from Mistral's package."""

from __future__ import annotations

import subprocess
import sys
import zipfile
from functools import cache

from huggingface_hub import hf_hub_download
from sentencepiece import SentencePieceProcessor
from tokenizers import Tokenizer, decoders, models, normalizers

from support import REAL_MODEL, ROOT

ON_THE_HUB = {
    "byte-level": REAL_MODEL,
    "byte-level-old-file": "openai-community/gpt2",
    "unigram": "google-t5/t5-small",
    "wordpiece": "google-bert/bert-base-uncased",
}
KINDS = [*ON_THE_HUB, "byte-fallback"]


@cache
def mistral() -> SentencePieceProcessor:
    # The package is not installed, since it would hold numpy back and change how transformers loads tokenizers.
    folder = ROOT / "target" / "mistral-common"
    if not any(folder.glob("*.whl")):
        download = ["download", "--quiet", "--no-deps", "--only-binary=:all:", "--dest", folder, "mistral-common<2"]
        subprocess.run([sys.executable, "-m", "pip", *download], check=True)
    with zipfile.ZipFile(next(folder.glob("*.whl"))) as wheel:
        return SentencePieceProcessor(model_proto=wheel.read("mistral_common/data/tokenizer.model.v1"))


@cache
def tokenizer(kind: str) -> Tokenizer:
    if kind in ON_THE_HUB:
        return Tokenizer.from_file(hf_hub_download(ON_THE_HUB[kind], "tokenizer.json"))
    # Mistral's pieces, with the steps that transformers writes into the tokenizer.json of Llama 2 and Mistral.
    pieces = [(mistral().id_to_piece(id), mistral().get_score(id)) for id in range(len(mistral()))]
    converted = Tokenizer(models.Unigram(pieces, unk_id=0, byte_fallback=True))
    converted.normalizer = normalizers.Sequence([normalizers.Prepend("▁"), normalizers.Replace(" ", "▁")])
    steps = [decoders.Replace("▁", " "), decoders.ByteFallback(), decoders.Fuse(), decoders.Strip(" ", 1, 0)]
    converted.decoder = decoders.Sequence(steps)
    converted.add_special_tokens(["<unk>", "<s>", "</s>"])
    return converted
