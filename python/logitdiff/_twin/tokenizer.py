"""Copies the original's tokenizer, or writes a small one."""

from __future__ import annotations

import itertools
import shutil
import string
import struct
from pathlib import Path

from tokenizers import AddedToken, Tokenizer, decoders, models, normalizers, pre_tokenizers

from .._settings.keys import Settings
from .files import read_settings, write_settings
from .vocabulary import SMALL_VOCABULARY, named_ids

_VOCABULARIES = ["tokenizer.json", "tokenizer.model", "spiece.model", "tekken.json", "vocab.json", "vocab.txt"]
# What goes with a tokenizer. Code is left out, since a twin runs on transformers' own.
FILES = [
    *_VOCABULARIES,
    "merges.txt",
    "tokenizer_config.json",
    "special_tokens_map.json",
    "added_tokens.json",
    "chat_template.*",
    "additional_chat_templates/*",
    "generation_config.json",
    "*processor_config.json",
]

_SETTINGS = "tokenizer_config.json"
# The class that takes everything from `tokenizer.json`, by the name that older engines know too.
_ANY_TOKENIZER = "PreTrainedTokenizerFast"
_SPACE = "\u2581"
# SentencePiece's numbers for the kinds of piece.
_NORMAL, _UNKNOWN, _CONTROL, _BYTE = 1, 2, 3, 6


def files_of_tokenizer(original: Path) -> list[Path]:
    """None at all, unless one of them holds a vocabulary that needs no code of the model's own."""
    usable = ["tokenizer.json"] if "auto_map" in _settings_of_tokenizer(original) else _VOCABULARIES
    if not any((original / name).is_file() for name in usable):
        return []
    return sorted({file for pattern in FILES for file in original.glob(pattern) if file.is_file()})


def copy_tokenizer(original: Path, folder: Path) -> None:
    for file in files_of_tokenizer(original):
        copy = folder / file.relative_to(original)
        copy.parent.mkdir(exist_ok=True)
        shutil.copyfile(file, copy)
    settings = _settings_of_tokenizer(original)
    if settings.pop("auto_map", None):
        write_settings(folder / _SETTINGS, settings | {"tokenizer_class": _ANY_TOKENIZER})


def _settings_of_tokenizer(original: Path) -> Settings:
    return read_settings(original / _SETTINGS) if (original / _SETTINGS).is_file() else {}


def write_small_tokenizer(settings: Settings, text: Settings, folder: Path) -> None:
    """Bytes, letters and pairs of letters, in the manner of Llama 2.

    It is written for SentencePiece too, because llama.cpp's converter takes any such tokenizer, but of the others only
    those that it has met.
    """
    special_ids = {0, 1, 2} | named_ids(settings)
    first, last = (_first_id(text, settings, key) for key in ("bos_token_id", "eos_token_id"))
    padding = _first_id(text, settings, "pad_token_id")
    # A tokenizer's class would add a token of its own for a role that has none, beyond the model's vocabulary.
    last = max({1, 2} - {first}) if last is None else last
    roles = {"bos": first, "eos": last, "pad": last if padding is None else padding}
    unknown = min({0, 1, 2} - {first, last})
    pieces = _pieces(special_ids, unknown)

    vocabulary = {piece: token for token, (piece, _) in enumerate(pieces)}
    merges = [(piece[0], piece[1]) for piece, kind in pieces if kind == _NORMAL and len(piece) == 2]
    tokenizer = Tokenizer(models.BPE(vocabulary, merges, unk_token=pieces[unknown][0], byte_fallback=True))
    tokenizer.normalizer = normalizers.Replace(" ", _SPACE)
    tokenizer.decoder = decoders.Sequence([decoders.Replace(_SPACE, " "), decoders.ByteFallback(), decoders.Fuse()])
    tokenizer.add_special_tokens([AddedToken(pieces[token][0], special=True) for token in sorted(special_ids)])
    tokenizer.save(str(folder / "tokenizer.json"))

    names = {f"{role}_token": pieces[token][0] for role, token in roles.items() if token is not None}
    adds_nothing = {"add_bos_token": False, "add_prefix_space": False}
    names |= {"unk_token": pieces[unknown][0], "tokenizer_class": _ANY_TOKENIZER}
    write_settings(folder / _SETTINGS, {**names, **adds_nothing})
    (folder / "tokenizer.model").write_bytes(_for_sentencepiece(pieces))


def _first_id(text: Settings, settings: Settings, key: str) -> int | None:
    value = text[key] if text.get(key) is not None else settings.get(key)
    token = next(iter(value), None) if isinstance(value, list) else value
    return token if isinstance(token, int) and token >= 0 else None


def _pieces(special_ids: set[int], unknown: int) -> list[tuple[str, int]]:
    """Each token's text and kind."""
    letters = _SPACE + string.ascii_lowercase
    # For some families, transformers reads any vocabulary as GPT-2's, which has a character for each byte.
    characters = [_SPACE, *sorted(pre_tokenizers.ByteLevel.alphabet())]
    plain = itertools.chain(
        ((f"<0x{byte:02X}>", _BYTE) for byte in range(256)),
        ((character, _NORMAL) for character in characters),
        ((first + second, _NORMAL) for first in letters for second in letters[1:]),
    )
    pieces = [(f"<|{token}|>", _CONTROL) if token in special_ids else next(plain) for token in range(SMALL_VOCABULARY)]
    pieces[unknown] = ("<unk>", _UNKNOWN)
    return pieces


def _for_sentencepiece(pieces: list[tuple[str, int]]) -> bytes:
    """Its ModelProto. Three kinds of field are not worth a dependency on protobuf and sentencepiece."""
    message = b""
    for token, (piece, kind) in enumerate(pieces):
        score = _varint(2 << 3 | 5) + struct.pack("<f", -token)
        message += _bytes_field(1, _bytes_field(1, piece.encode()) + score + _number_field(3, kind))
    is_bpe, falls_back_on_bytes = _number_field(3, 2), _number_field(35, 1)
    adds_no_space, keeps_spaces = _number_field(3, 0), _number_field(4, 0)
    return message + _bytes_field(2, is_bpe + falls_back_on_bytes) + _bytes_field(3, adds_no_space + keeps_spaces)


def _bytes_field(field: int, data: bytes) -> bytes:
    return _varint(field << 3 | 2) + _varint(len(data)) + data


def _number_field(field: int, number: int) -> bytes:
    return _varint(field << 3) + _varint(number)


def _varint(number: int) -> bytes:
    return bytes([number]) if number < 0x80 else bytes([number & 0x7F | 0x80]) + _varint(number >> 7)
