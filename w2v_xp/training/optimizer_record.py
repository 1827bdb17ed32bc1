"""An optimizer as plain data, so that a file can hold one whose class it must not import."""

import inspect
from dataclasses import dataclass, field
from typing import Self

from w2v_xp.backend import Array
from w2v_xp.nn.optimizers import OPTIMIZERS, SGD, Optimizer
from w2v_xp.training.backends.selection import is_plain_sgd


def get_built_in_name(optimizer: Optimizer) -> str | None:
    """Return the value of the `optimizer` option; None if the update rule is a custom one."""
    optimizer_type = SGD if is_plain_sgd(optimizer) else type(optimizer)
    return next((name for name, cls in OPTIMIZERS.items() if cls is optimizer_type), None)


@dataclass
class OptimizerRecord:
    custom_class: str | None  # the class name, "" if unknown; None for a built-in update rule
    numbers: dict[str, float] = field(default_factory=dict)  # the numeric attributes
    state: list[list[Array]] = field(default_factory=list)

    @classmethod
    def from_optimizer(cls, optimizer: Optimizer) -> Self:
        numbers = {name: v for name, v in vars(optimizer).items() if isinstance(v, int | float)}
        custom_class = None if get_built_in_name(optimizer) else type(optimizer).__name__
        return cls(custom_class, numbers, optimizer.state if optimizer.memory else [])

    def get_hyperparameters(self, optimizer_type: type[Optimizer]) -> dict[str, float]:
        """Return the constructor's arguments, except `lr`, which is the option `alpha`."""
        names = inspect.signature(optimizer_type).parameters.keys() - {"lr"}
        return {name: value for name, value in self.numbers.items() if name in names}

    def matches(self, optimizer: Optimizer) -> bool:
        custom_class = self.from_optimizer(optimizer).custom_class
        is_any_custom_class = self.custom_class == "" and custom_class is not None
        return self.custom_class == custom_class or is_any_custom_class

    def restore_into(self, optimizer: Optimizer) -> None:
        """Copy the counters and state arrays into `optimizer`, which keeps its hyperparameters."""
        counters = self.numbers.keys() - self.get_hyperparameters(type(optimizer)).keys() - {"lr"}
        for name in counters & self.from_optimizer(optimizer).numbers.keys():
            setattr(optimizer, name, self.numbers[name])
        is_compatible = all(len(arrays) == optimizer.memory for arrays in self.state)
        optimizer.state = self.state if is_compatible else []
