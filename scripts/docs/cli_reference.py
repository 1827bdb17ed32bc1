"""Generates docs/cli.md from the commands' docstrings and flags."""

import inspect
from collections.abc import Iterator
from pathlib import Path

import click

from w2v_xp.cli.main import cli

PAGE = Path(__file__).parents[2] / "docs" / "cli.md"
MIN_SHARED_FLAGS = 30  # a command that shares this many with an earlier one links to that one
INTRODUCTION = """\
# Command reference

`python scripts/docs/cli_reference.py` generates this page from the commands, so make changes there.
`w2v-xp COMMAND --help` prints the same text, and `python -m w2v_xp` is the same program.

Results go to standard output, and logs and progress to standard error. An error is one line that
starts with `error:`. The exit status is 1 after an error, 2 after invalid usage, and 128 plus the
signal's number after Ctrl-C, SIGTERM or SIGHUP."""


def format_flag_row(option: click.Option, context: click.Context) -> str:
    flags = ", ".join([*option.opts, *option.secondary_opts])
    if not option.is_flag:
        flags += f" {option.make_metavar(context).removesuffix(' RANGE')}"
    notes = [option.help or ""]
    if not option.is_flag and (default := option.get_help_extra(context).get("default")):
        notes.append(f"Default: {default}.")
    notes += ["Required."] * option.required + ["Can be repeated."] * option.multiple
    cells = f"`{flags}`", " ".join(notes)
    return "| " + " | ".join(cell.replace("|", "\\|") for cell in cells) + " |"


def format_description(command: click.Command) -> Iterator[str]:
    """Click marks a paragraph that must not be rewrapped with a backspace character."""
    for paragraph in inspect.cleandoc(command.help or "").split("\n\n"):
        yield f"```text{paragraph[1:]}\n```" if paragraph.startswith("\b") else paragraph


def generate_page() -> str:
    parent = click.Context(cli, info_name="w2v-xp", **cli.context_settings)
    index = [
        f"| [{name}](#{name}) | {' '.join(next(format_description(command)).split())} |"
        for name, command in cli.commands.items()
    ]
    blocks = [INTRODUCTION, "\n".join(["| Command | Purpose |", "|---|---|", *index])]
    previous_rows: dict[str, dict[str, str]] = {}
    for name, command in cli.commands.items():
        context = click.Context(command, parent, name)
        usage = " ".join([context.command_path, *command.collect_usage_pieces(context)])
        blocks += [f"## {name}", f"```text\n{usage}\n```", *format_description(command)]
        options = [param for param in command.params if isinstance(param, click.Option)]
        rows = {format_flag_row(option, context): option.opts[-1] for option in options}
        for other_name, other_rows in previous_rows.items():
            if len(rows.keys() & other_rows) >= MIN_SHARED_FLAGS:
                omitted = [flag for flag in other_rows.values() if flag not in rows.values()]
                blocks.append(
                    f"It takes the flags of [{other_name}](#{other_name}) except "
                    f"{', '.join(f'`{flag}`' for flag in omitted)}. Its own flags are:"
                )
                rows = {row: flag for row, flag in rows.items() if row not in other_rows}
                break
        previous_rows[name] = rows
        blocks.append("\n".join(["| Flag | Description |", "|---|---|", *rows]))
    return "\n\n".join(blocks) + "\n"


if __name__ == "__main__":
    PAGE.write_text(generate_page(), "utf-8", newline="\n")
