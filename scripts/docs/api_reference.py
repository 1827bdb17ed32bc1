"""Generates docs/api.md from the signatures and docstrings of the package's public names."""

import functools
import inspect
import itertools
import re
import textwrap
from collections.abc import Callable, Iterator
from pathlib import Path

import w2v_xp

PAGE = Path(__file__).parents[2] / "docs" / "api.md"
GROUPS = {  # by the module or package that defines a name
    "word2vec": "Models",
    "fasttext": "Models",
    "classification": "Models",
    "tuning": "Models",
    "training": "Callbacks",
    "vectors": "Vectors",
    "corpus": "Corpora",
    "phrases": "Corpora",
    "graphs": "Graphs",
    "recommendation": "Models",
    "textbook": "The textbook's helpers",
    "nn": "Layers, networks and optimizers",
    "backend": "Devices",
    "errors": "Errors",
}
FASTTEXT_GROUP, OTHER = "fastText's interface", "Other names"
# Members that have no underscore only because other modules of the package use them.
INTERNAL_MEMBERS = {
    *("configure", "create_backend", "create_generator"),  # models and the trainer
    *("is_stream", "iterate_chunks", "iterate_groups", "iterate_rows", "get_signature"),  # corpora
    *("averages_gradient", "has_builtin_step", "max_score_change", "learning_rate_multipliers"),
    *("accumulate_squares", "assign_totals", "reseed", "sample_on_host", "set_indices"),  # layers
    *("compute_text_vector", "rank_blocks", "rank_text", "rank_texts", "score_source"),
}
SECTION = re.compile(r"^(Args|Attributes|Returns|Yields|Raises|Examples?):\n((?: .*\n|\n)*)", re.M)
PUBLIC = {name: getattr(w2v_xp, name) for name in sorted(w2v_xp.__all__)}
FASTTEXT = PUBLIC.pop("fasttext")
PUBLIC |= {
    f"fasttext.{name}": getattr(FASTTEXT, name) for name in FASTTEXT.__all__ if name not in PUBLIC
}


def _is_defined_in_package(value: object) -> bool:
    return getattr(value, "__module__", "").startswith("w2v_xp")


def _get_anchor(name: str) -> str:
    return name.lower().replace(".", "")


def _format_section(match: re.Match[str]) -> str:
    title, body = match[1], textwrap.dedent(match[2]).strip()
    if title.startswith("Example"):
        return f"```pycon\n{body}\n```\n\n"
    if title in {"Returns", "Yields"}:
        return f"**{title}:** {body}\n\n"
    entries = (" ".join(entry.split()) for entry in re.split(r"\n(?=\S)", body))
    items = "\n".join(re.sub(r"^([^:]+): ", r"- `\1`: ", entry) for entry in entries)
    return f"**{title}**\n\n{items}\n\n"


def _format_docstring(docstring: str | None) -> str:
    text = SECTION.sub(_format_section, inspect.cleandoc(docstring or "") + "\n")
    prose_and_code = text.split("```")
    prose_and_code[::2] = [
        re.sub(r"^>>> .*\n(?:.+\n)*", r"```pycon\n\g<0>```\n", prose, flags=re.M)
        for prose in prose_and_code[::2]
    ]
    return "```".join(prose_and_code).strip()


def _format_signature(name: str, function: Callable[..., object]) -> str:
    """Without annotations, which Python's versions print differently."""
    parameters = [
        each.replace(annotation=each.empty)
        for each in inspect.signature(function).parameters.values()
        if each.name not in {"self", "cls"}
    ]
    text = re.sub(r"<[^=]* at 0x\w+>", "...", f"{name}{inspect.Signature(parameters)}")
    return "```text\n" + textwrap.fill(text, 100, subsequent_indent="    ") + "\n```"


def _format_members(name: str, cls: type) -> Iterator[str]:
    """Yield the public members, except options and those inherited from a public class."""
    bases = [base for base in cls.__mro__[1:] if base in PUBLIC.values()]
    if bases:
        yield f"A subclass of [`{bases[0].__name__}`](#{bases[0].__name__.lower()})."
    properties, methods = [], []
    for member in sorted(each for each in dir(cls) if not each.startswith("_")):
        value = inspect.getattr_static(cls, member)
        if member in INTERNAL_MEMBERS:
            continue
        if any(inspect.getattr_static(base, member, None) is value for base in bases):
            continue
        if isinstance(value, functools.cached_property):  # these are internal
            continue
        if isinstance(value, property):
            if f"    {member}: " not in (cls.__doc__ or ""):
                summary = " ".join(_format_docstring(value.__doc__).split("\n\n")[0].split())
                properties.append(f"- `{member}`: {summary}".rstrip(": "))
        elif inspect.isroutine(method := getattr(cls, member)) and _is_defined_in_package(method):
            methods += [f"#### {name}.{member}", _format_signature(member, method)]
            methods.append(_format_docstring(method.__doc__))
    if properties:
        yield "**Properties**\n\n" + "\n".join(properties)
    yield from methods


def _format_entry(name: str) -> Iterator[str]:
    yield f"### {name}"
    value = PUBLIC[name]
    if not callable(value):
        yield f"A constant `{type(value).__name__}`."
        return
    if value.__name__ != name.rpartition(".")[2]:
        yield f"Another name for [`{value.__name__}`](#{value.__name__.lower()})."
        return
    if not inspect.isclass(value):
        yield _format_signature(name, value)
    elif _is_defined_in_package(value.__init__):
        yield _format_signature(name, value.__init__)
    yield _format_docstring(value.__doc__)
    if inspect.isclass(value):
        yield from _format_members(name, value)


def _get_group(name: str) -> str:
    value = PUBLIC[name]
    if name.startswith("fasttext."):
        return FASTTEXT_GROUP
    return (
        GROUPS.get(value.__module__.split(".")[1], OTHER)
        if _is_defined_in_package(value)
        else OTHER
    )


def generate_page() -> str:
    titles = [*dict.fromkeys(GROUPS.values()), FASTTEXT_GROUP, OTHER]
    names = sorted(PUBLIC, key=lambda name: titles.index(_get_group(name)))
    groups = {title: list(members) for title, members in itertools.groupby(names, _get_group)}
    rows = [
        f"| {title} | {', '.join(f'[{name}](#{_get_anchor(name)})' for name in members)} |"
        for title, members in groups.items()
    ]
    blocks = [
        "# API reference",
        "Every name here is imported from `w2v_xp`. `python scripts/docs/api_reference.py` "
        "generates this\npage from the docstrings, so make changes there.",
        "\n".join(["| Group | Names |", "|---|---|", *rows]),
    ]
    for title, members in groups.items():
        blocks += [f"## {title}", *(block for name in members for block in _format_entry(name))]
    return "\n\n".join(filter(None, blocks)) + "\n"


if __name__ == "__main__":
    PAGE.write_text(generate_page(), "utf-8", newline="\n")
