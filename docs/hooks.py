"""MkDocs hooks: the site also holds the README, the vignettes and the API reference."""

import inspect
import re
from pathlib import Path

import griffe
from mkdocs.structure.files import File

import dpmstat
from dpmstat.display.findings import Findings
from dpmstat.display.summary import Section, Summary

ROOT = Path(__file__).parents[1]
README = (ROOT / "README.md").read_text(encoding="utf-8")
OUTSIDE_DOCS = ["CONTRIBUTING.md", "CHANGELOG.md", "vignettes/*.md", "vignettes/*.png"]
HEADINGS = {
    "models": "Models",
    "selection": "Number of subtypes",
    "validation": "Checking a model",
    "groups": "Comparing groups",
    "outcomes": "Outcomes",
    "trials": "Trials",
    "data": "Tables",
    "datasets": "Data sets: `dpm.datasets`",
    "simulate": "Simulation: `dpm.simulate`",
    "display": "Summaries",
    "errors": "Errors",
}
"""The reference's headings in order, by the part of the package that defines a name."""
NO_CONSTRUCTOR = "\n    options: {merge_init_into_class: false}"


def on_config(config):
    """List the pages as the README's table does; any that it lacks go last."""
    listed = re.findall(r"^\| \[.*?\]\((.*?\.md)\)", README, re.MULTILINE)
    found = [path.relative_to(ROOT).as_posix() for path in [*ROOT.glob("docs/*.md"), *_outside()]]
    pages = dict.fromkeys([*listed, *sorted(page for page in found if page.endswith(".md"))])
    config.nav = [{"Home": "index.md"}, *(page.removeprefix("docs/") for page in pages)]


def on_files(files, config):
    files.append(File.generated(config, "index.md", content=README))
    for path in _outside():
        name = path.relative_to(ROOT).as_posix()
        files.append(File.generated(config, name, abs_src_path=str(path)))
    return files


def on_page_markdown(markdown, **_):
    """Links are written to work in the repository; on the site, docs/ is the root."""
    markdown = markdown.replace("<!-- public names -->", _reference())
    return re.sub(r"\]\((\.\./)?docs/", r"](\1", markdown).replace(
        "](../vignettes/", "](vignettes/"
    )


class SignatureDefaults(griffe.Extension):
    """Show real defaults: griffe shows the first choice in `{"a", "b"}`, and `{}` for `**more`."""

    def on_object(self, *, obj, **_):
        if obj.docstring is None or not (obj.is_function or obj.is_class):
            return
        defaults = {parameter.name: parameter.default for parameter in obj.parameters}
        for section in obj.docstring.parsed:
            if section.kind is griffe.DocstringSectionKind.parameters:
                for entry in section.value:
                    if entry.name.startswith("*"):
                        entry.default = None
                    elif isinstance(entry.annotation, griffe.ExprTuple):
                        entry.default = defaults[entry.name]


def _reference():
    """Under each heading, an entry for each public name and each class of result."""
    named = [getattr(dpmstat, name) for name in dpmstat.__all__]
    for module in filter(inspect.ismodule, list(named)):
        named += [getattr(module, name) for name in module.__all__]
    results = [
        cls
        for base in (Findings, *filter(inspect.isclass, named))
        for cls in _subclasses(base)
        if cls.__module__.startswith("dpmstat.") and not cls.__name__.startswith("_")
    ]
    entries = {heading: [] for heading in HEADINGS.values()}
    for value in dict.fromkeys(filter(callable, [*named, *results, Summary, Section])):
        heading = HEADINGS[value.__module__.split(".")[1]]
        options = "" if value in named else NO_CONSTRUCTOR
        entries[heading].append(f"::: {value.__module__}.{value.__name__}{options}")
    return "\n\n".join("\n\n".join([f"## {heading}", *paths]) for heading, paths in entries.items())


def _subclasses(cls):
    children = sorted(cls.__subclasses__(), key=lambda child: child.__name__)
    return [found for child in children for found in (child, *_subclasses(child))]


def _outside():
    return [path for pattern in OUTSIDE_DOCS for path in ROOT.glob(pattern)]
