"""A hook of MkDocs, which fills the references from the command's help, docstrings and sample files."""

import re
import subprocess
from pathlib import Path

import griffe

MODULES = ["", ".datasets", ".placement", ".cluster", ".dask", ".spark"]


class FenceExamples(griffe.Extension):
    """Markdown would take a docstring's `>>>` for a quotation."""

    def on_instance(self, *, obj: griffe.Object, **_: object) -> None:
        if docstring := obj.docstring:
            docstring.value = re.sub(r"(?m)^>>> .*(\n.+)*", r"```pycon\n\g<0>\n```", docstring.value)


def help_of(*command: str) -> str:
    return subprocess.check_output(["ripplestream", *command, "--help"], text=True)


def command_reference() -> str:
    listing = help_of().split("Commands:")[1].split("Options:")[0]
    commands = [name for name in re.findall(r"^  (\S+)", listing, re.MULTILINE) if name != "help"]
    return "\n".join(f"## {name}\n\n```text\n{help_of(name)}```\n" for name in commands)


def files_reference(markdown: str) -> str:
    root = Path(__file__).parents[1]
    files = re.findall(r"`(\S+\.toml)`", markdown)
    return "".join(f"\n## {file}\n\n```toml\n{(root / file).read_text()}```\n" for file in files)


def on_page_markdown(markdown: str, **_: object) -> str:
    if "<!-- the files -->" in markdown:
        return markdown + files_reference(markdown)
    if "<!-- the command's help -->" in markdown:
        return markdown + command_reference()
    if "<!-- the package's docstrings -->" in markdown:
        return markdown + "".join(f"\n::: ripplestream{module}\n" for module in MODULES)
    return markdown
