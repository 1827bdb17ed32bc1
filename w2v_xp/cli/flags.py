"""Groups of flags that several commands share, declared as the fields of dataclasses."""

import dataclasses
import functools
from collections.abc import Callable, Collection
from typing import Any

import click
from click.core import ParameterSource

from w2v_xp.errors import OptionError

type Callback = Callable[..., None]
type Decorator = Callable[[Callback], Callback]

DEVICE_HELP = "cpu, gpu, gpu:N or auto. Default: $W2V_XP_DEVICE, or cpu."

json_flag = click.option("--json", "as_json", is_flag=True, help="Print the result as JSON.")


def reject_flags(names: Collection[str], reason: str) -> None:
    """Raise an error if the command line has one of the flags `names`."""
    context = click.get_current_context()
    for parameter in context.command.params:
        name = str(parameter.name)
        if name in names and context.get_parameter_source(name) == ParameterSource.COMMANDLINE:
            raise OptionError(f"{parameter.opts[-1]} {reason}")


def format_flag(name: str) -> str:
    return f"--{name.replace('_', '-')}"


def add_option(*flags: str, **attributes: Any) -> Any:
    """Declare a dataclass field as a Click option. `flags` default to the field's name."""

    def create_option(name: str) -> Decorator:
        return click.option(*flags or [format_flag(name)], name, **attributes)

    return dataclasses.field(metadata={"create_parameter": create_option})


def add_argument(**attributes: Any) -> Any:
    """Declare a dataclass field as a positional argument."""
    create_argument = functools.partial(click.argument, **attributes)
    return dataclasses.field(metadata={"create_parameter": create_argument})


def pass_group(keyword: str, group_class: type, prefix: str = "") -> Decorator:
    """Add the fields of `group_class` to a command, which gets an instance as `keyword`.

    `prefix` is prepended to the name of each flag.
    """
    fields = {prefix + field.name: field for field in dataclasses.fields(group_class)}

    def decorate(callback: Callback) -> Callback:
        @functools.wraps(callback)
        def collect_group(**values: object) -> None:
            group = group_class(**{field.name: values.pop(name) for name, field in fields.items()})
            callback(**values, **{keyword: group})

        for name, field in reversed(fields.items()):
            field.metadata["create_parameter"](name)(collect_group)
        return collect_group

    return decorate
