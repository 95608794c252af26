import builtins
from collections.abc import Callable, Mapping, Sequence
from os import PathLike

from ._arrays import HostArray

VERSION: str

class Run:
    @staticmethod
    def open(path: str) -> Run: ...
    @staticmethod
    def from_arrays(name: str, arrays: Mapping[str, HostArray], metadata: Mapping[str, str]) -> Run: ...
    @staticmethod
    def from_reader(name: str, size: int, read: Callable[[int, int], bytes], select: str | None) -> Run: ...

class Vocabulary:
    @staticmethod
    def load(name: str | PathLike[str]) -> Vocabulary: ...
    @staticmethod
    def from_json(contents: str) -> Vocabulary: ...
    @staticmethod
    def from_token_bytes(tokens: Sequence[bytes]) -> Vocabulary: ...
    def __len__(self) -> int: ...

class TokenEntry:
    id: int
    text: str
    bytes: builtins.bytes
    offset: int
    byte_offset: int
    alternative_texts: list[str]
    alternative_bytes: list[builtins.bytes]

class Detokenizer:
    context: list[TokenEntry]
    remainder: str
    def __init__(
        self, vocabulary: Vocabulary, context: Sequence[int], *, skip_special_tokens: bool = False
    ) -> None: ...
    def push(self, token: int, alternatives: Sequence[int] = ()) -> TokenEntry: ...
    def extend(self, tokens: Sequence[int], alternatives: Sequence[Sequence[int]]) -> list[TokenEntry]: ...

def run_command(arguments: list[str]) -> int: ...
