"""The check that keeps imports pointing one way."""

from __future__ import annotations

import subprocess
import sys

import pytest

from support import ROOT

CIRCLES = {
    "two files": {"a.rs": "use crate::b::B;", "b.rs": "fn f() { super::a::g() }"},
    "a grouped import": {"a.rs": "use crate::{b::{self, B}, c};", "b.rs": "", "c.rs": "use crate::a::A;"},
    "through a re-export": {"lib.rs": "pub use a::A;", "a.rs": "use crate::b::B;", "b.rs": "use crate::A;"},
    "two folders": {"a/mod.rs": "", "a/x.rs": "use crate::b::x::X;", "a/y.rs": "", "b/mod.rs": "", "b/x.rs": ""}
    | {"b/y.rs": "use crate::a::y::Y;"},
}


def check(folder, files):
    for name, code in ({"lib.rs": ""} | files).items():
        (folder / "crate/src" / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / "crate/src" / name).write_text(code)
    return subprocess.run([sys.executable, ROOT / "scripts/check-imports", folder], capture_output=True, text=True)


@pytest.mark.parametrize("kind", CIRCLES)
def test_a_circle_is_named(kind, tmp_path):
    done = check(tmp_path, CIRCLES[kind])
    assert done.returncode == 1 and " -> " in done.stderr


def test_comments_and_tests_are_no_imports(tmp_path):
    files = {"a.rs": "use crate::b::B;", "b.rs": "// See crate::a::A.\n#[cfg(test)]\nmod tests {\nuse crate::a::A;\n}"}
    assert check(tmp_path, files).returncode == 0
