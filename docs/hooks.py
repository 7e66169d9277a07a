"""MkDocs hooks, which let the same pages serve in the repository and in the site.

The README becomes the home page, linked files from outside docs/ are copied in, and the pages of
flags and of the API are filled from the code.
"""

import argparse
import inspect
import posixpath
import re
import textwrap
from collections.abc import Iterator
from html import escape
from pathlib import Path

import griffe
from mkdocs.config.defaults import MkDocsConfig
from mkdocs.structure.files import File, Files
from mkdocs.structure.pages import Page

import tsallis_sparse
from tsallis_sparse.cli.commands import COMMANDS

ROOT = Path(__file__).resolve().parent.parent
LINK = re.compile(r"(?<=\]\()(?![a-z]+:)[^)#\s]+")  # A relative link's path, without its anchor.
AS_THEY_ARE = (".png", ".html")
PUBLIC: list[str] = vars(tsallis_sparse)["__all__"]  # Type checkers are not shown this name.
MEMBERS = {
    "Audit": ["write_checks"],
    "Dataset": ["replace"],
    "Model": ["predict", "read", "save"],
    "Result": ["estimated_noise"],
    "Sparse": ["shape", "rows", "columns", "T", "with_values", "linear", "attend"],
    "Trainer": ["train"],
    "gcn": ["graph", "init", "logits", "loss"],
}


class Docstrings(griffe.Extension):
    """Turns the docstrings into Markdown. Griffe's parsers cannot read `a, b: text`."""

    def on_instance(self, *, obj: griffe.Object, **_: object) -> None:
        if obj.docstring is None:
            return
        text = obj.docstring.value
        if obj.is_function and obj.name in PUBLIC:
            public = getattr(tsallis_sparse, obj.name)
            if obj.path == f"{public.__module__}.{obj.name}":
                text = inspect.getdoc(public) or text  # Some gain their settings when imported.
        text = re.sub(r"(?m)^(\w+):\n((?:    .*\n?)+)", _section, text)
        obj.docstring.value = re.sub(r"(?m)^>>> .*(\n.+)*", r"```pycon\n\g<0>\n```", text)


def _section(section: re.Match[str]) -> str:
    title, body = section[1], textwrap.dedent(section[2])
    if title != "Returns":
        body = re.sub(r"(?m)^([\w*][\w*, ]*):(?= )", r"- `\1`:", body)
    return f"**{title}**\n\n{body}"


def on_files(files: Files, config: MkDocsConfig) -> Files:
    files.append(File.generated(config, "index.md", abs_src_path=str(ROOT / "README.md")))
    for page in files.documentation_pages():
        for link in LINK.findall(page.content_string):
            target = _target(page, link)
            # A link to a missing file is left for MkDocs to report.
            if target.is_file() and _place(target) not in files.src_uris:
                files.append(File.generated(config, _place(target), abs_src_path=str(target)))
    return files


def on_page_markdown(markdown: str, page: Page, **_: object) -> str:
    def in_site(link: re.Match[str]) -> str:
        folder = posixpath.dirname(page.file.src_uri) or "."
        return posixpath.relpath(_place(_target(page.file, link[0])), folder)

    generators = {"reference/api.md": _api, "reference/flags.md": _flags}
    generated = generators[page.file.src_uri]() if page.file.src_uri in generators else ()
    return "\n".join([LINK.sub(in_site, markdown), *generated])


def _target(page: File, link: str) -> Path:
    return (Path(str(page.abs_src_path)).parent / link).resolve()


def _place(path: Path) -> str:
    """Where a file of the repository is in the site."""
    if path == ROOT / "README.md":
        return "index.md"
    if path.is_relative_to(ROOT / "docs"):
        return path.relative_to(ROOT / "docs").as_posix()
    # A browser shows a .txt, where it would download a .py or a .csv.
    return path.relative_to(ROOT).as_posix() + ("" if path.suffix in AS_THEY_ARE else ".txt")


def _api() -> Iterator[str]:
    for name in sorted(PUBLIC, key=lambda name: (name[0].isupper(), name)):
        public = getattr(tsallis_sparse, name)
        path = public.__name__ if inspect.ismodule(public) else f"{public.__module__}.{name}"
        yield f"::: {path}\n    options:\n      members: {MEMBERS.get(name, False)}\n"


def _flags() -> Iterator[str]:
    """A group of flags is listed for the first command that has it, and linked from the others."""
    first_with: dict[str, str] = {}
    for add_arguments in COMMANDS:
        parser = argparse.ArgumentParser(add_help=False)
        add_arguments(parser)
        command = add_arguments.__name__
        yield f"## {command}\n\n{add_arguments.__doc__} {parser.epilog or ''}\n"
        for group in parser._action_groups:
            if rows := "\n".join(_row(parser, action) for action in group._group_actions):
                title = f"**{str(group.title).capitalize()}**"
                if (first := first_with.setdefault(rows, command)) == command:
                    yield f"{title}\n\n| Flag | Meaning |\n|---|---|\n{rows}\n"
                else:
                    yield f"{title}: as for [`{first}`](#{first}).\n"


def _row(parser: argparse.ArgumentParser, action: argparse.Action) -> str:
    formatter = parser._get_formatter()
    text = escape(formatter._expand_help(action) if action.help else "").replace("|", "&#124;")
    text = re.sub(r"--[a-z-]+", r"`\g<0>`", text)
    return f"| `{formatter._format_action_invocation(action)}` | {text} |"
