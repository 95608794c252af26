"""Follows docs/tutorial.md as a reader does, and holds the reports that the docs quote to what is printed."""

from __future__ import annotations

import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from support import ROOT

# A figure with a comma, such as the RoPE base of 10,000, counts as a word and must match exactly.
FIGURE = re.compile(r"(?<![\w.,-])(\d+(?:\.\d+)?(?:e-\d+)?)(?![\d.]*,\d)")
BARS = re.compile("[▁▂▃▄▅▆▇█]+")
# Another CPU rounds in another way, and so has other noise.
LARGEST_FACTOR_BETWEEN_CPUS = 1.5


def blocks_in(page):
    """Each fenced block's language and text."""
    return re.findall(r"(?ms)^```(\w+)\n(.*?)^```$", (ROOT / page).read_text(encoding="utf-8"))


def on_one_line(text):
    return " ".join(BARS.sub("BARS", text).split())


def assert_printed(quote, output):
    """The quote's words must be printed in order, with figures near its own. A line of `...` skips any text."""
    rest = on_one_line(output)
    for passage in re.split(r"(?m)^\.\.\.$", quote):
        pieces = FIGURE.split(on_one_line(passage))
        words, figures = pieces[::2], pieces[1::2]
        found = re.search(FIGURE.pattern.join(map(re.escape, words)), rest)
        assert found, f"{passage}\nis not in\n{output}"
        for quoted, printed in zip(figures, found.groups(), strict=True):
            low, high = sorted([float(quoted), float(printed)])
            assert high <= low * LARGEST_FACTOR_BETWEEN_CPUS, f"{quoted} is quoted, but {printed} is in\n{output}"
        rest = rest[found.end() :]


def exit_code_of(quote):
    return 1 if quote.startswith("DIVERGED") else 0


class Terminal:
    """Runs one command at a time, in the folder where the last one ended."""

    def __init__(self, folder, scratch):
        self.folder, self._folder_file = folder, scratch / "folder"
        self.environment = os.environ | {
            "PATH": os.pathsep.join([str(Path(sys.executable).parent), os.environ["PATH"]]),
            "GIT_CONFIG_GLOBAL": str(scratch / "gitconfig"),
        }
        (scratch / "gitconfig").write_text("[user]\nname = Tutorial\nemail = tutorial@example.com\n")

    def run(self, command, expect=0):
        script = f'{command}\ncode=$?; pwd > "$0"; exit $code'
        arguments = ["bash", "-c", script, self._folder_file]
        done = subprocess.run(arguments, cwd=self.folder, env=self.environment, capture_output=True, encoding="utf-8")
        assert done.returncode == expect, f"{command}\n{done.stdout}{done.stderr}"
        self.folder = Path(self._folder_file.read_text().strip())
        return done.stdout


def apply_diff(diff, file):
    removed, added = (line[1:] for line in diff.splitlines())
    code = file.read_text()
    assert code.count(removed) == 1
    file.write_text(code.replace(removed, added))


def test_the_tutorial_works_as_written(tmp_path):
    checkout = tmp_path / "logitdiff"
    shutil.copytree(ROOT / "example", checkout / "example")
    terminal, outputs = Terminal(checkout, tmp_path), {}

    blocks = blocks_in("docs/tutorial.md")
    for (language, text), (next_language, next_text) in zip(blocks, [*blocks[1:], ("", "")], strict=True):
        if language == "sh":
            # A block of text after the commands quotes the output of the last one.
            quote = next_text if next_language == "text" else ""
            *earlier, last = text.splitlines()
            for command in earlier:
                terminal.run(command)
            outputs[last] = terminal.run(last, expect=exit_code_of(quote))
            assert_printed(quote, outputs[last])
        elif language == "diff":
            apply_diff(text, terminal.folder / "port.py")
        elif language == "python":
            assert text in (terminal.folder / "port.py").read_text()
        else:
            assert language == "text"

    (session,) = (text for _, text in blocks_in("README.md") if text.startswith("$ logitdiff diagnose"))
    command, quote = session.removeprefix("$ ").split("\n", 1)
    assert_printed(quote, outputs[command])

    # What was committed is enough for CI, where no Python can run the reference.
    terminal.run("git clone . ../ci && cp port.safetensors ../ci && cd ../ci")
    terminal.environment["LOGITDIFF_PYTHON"] = str(tmp_path / "no-python")
    terminal.run("logitdiff compare golden.safetensors port.safetensors")


def test_the_report_that_the_guide_explains(tmp_path):
    (session,) = (text for language, text in blocks_in("docs/guides/compare.md") if language == "text")
    command, quote = session.removeprefix("$ ").split("\n", 1)
    assert_printed(quote, Terminal(ROOT, tmp_path).run(command, expect=exit_code_of(quote)))


@pytest.mark.parametrize(
    "output",
    [
        "NOISE  a base of 10,000 gives 6.2x",
        "DIVERGED  a base of 11,000 gives 6.2x",
        "DIVERGED  a base of 10,000 gives 62x",
    ],
)
def test_a_quote_that_is_out_of_date_is_noticed(output):
    quote = "DIVERGED  a base of 10,000 gives 6.2x"
    assert_printed(quote, "DIVERGED  a base of 10,000\n  gives 6.8x")
    with pytest.raises(AssertionError):
        assert_printed(quote, output)
