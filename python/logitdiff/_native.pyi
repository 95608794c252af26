from collections.abc import Callable, Mapping

from ._arrays import HostArray

VERSION: str

class Run:
    @staticmethod
    def open(path: str) -> Run: ...
    @staticmethod
    def from_arrays(name: str, arrays: Mapping[str, HostArray], metadata: Mapping[str, str]) -> Run: ...
    @staticmethod
    def from_reader(name: str, size: int, read: Callable[[int, int], bytes], select: str | None) -> Run: ...

def run_command(arguments: list[str]) -> int: ...
