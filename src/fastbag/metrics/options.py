"""A built-in metric's name with its options, as plain data that can be a model's parameter."""

from collections.abc import Hashable
from dataclasses import dataclass
from typing import Any

AVERAGES = "macro", "weighted", "micro"


@dataclass(frozen=True, repr=False)
class MetricOptions:
    name: str
    pos_label: Hashable = None
    average: str | None = None
    threshold: float | None = None
    quantile: float | None = None

    @property
    def given(self) -> dict[str, Any]:
        return {key: value for key, value in vars(self).items() if key != "name" and value is not None}

    @property
    def suffix(self) -> str:
        """What follows the metric's name in a result."""
        listed = ", ".join(f"{key}={value!r}" for key, value in self.given.items())
        return listed and f"({listed})"

    def __repr__(self) -> str:
        options = "".join(f", {key}={value!r}" for key, value in self.given.items())
        return f"metric({self.name!r}{options})"
