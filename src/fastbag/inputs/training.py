"""X, y and weights together, as a fit takes them."""

from collections.abc import Hashable
from dataclasses import dataclass, replace

from numpy.typing import ArrayLike

from fastbag_kernels.compiler.dtypes import Array, Floats
from fastbag_kernels.trees.table import Table

from .date_parts import DatePart
from .features import CategoricalFeatures, Loop, Schema, in_turn, matrix_of
from .frames import open_frame
from .rows import check_alignment, check_sample_weight
from .survival import list_times, read_survival
from .targets import Classes, list_classes, read_classes, read_values


@dataclass(frozen=True)
class Training:
    schema: Schema
    table: Table
    targets: Floats  # Values, or positions in `classes`. 2-d only for several outputs.
    classes: Classes | None
    weights: Floats | None
    draw_rates: Floats | None = None  # Where `class_weight` has set them: the mean count of each row.
    output_labels: list[Hashable] | None = None  # Those of the columns of y, if it is a frame with several.
    times: Array | None = (
        None  # Only for censored times, which `targets` holds with signs: their `list_times`.
    )

    @classmethod
    def read(
        cls,
        X: object,
        y: object,
        sample_weight: ArrayLike | None,
        *,
        classify: bool,
        is_survival: bool = False,
        categorical_features: CategoricalFeatures = "from_dtype",
        reader: type[Schema] = Schema,
        loop: Loop = in_turn,
    ) -> "Training":
        if y is None:
            raise ValueError("fit requires y to be passed, but the target y is None")
        check_alignment(X, y=y, sample_weight=sample_weight)
        schema, table = reader.learn(X, categorical_features, loop)
        weights = check_sample_weight(sample_weight, table.n_rows)
        return cls.with_targets(schema, table, y, weights, classify=classify, is_survival=is_survival)

    @classmethod
    def with_targets(
        cls,
        schema: Schema,
        table: Table,
        y: object,
        weights: Floats | None,
        *,
        classify: bool,
        is_survival: bool,
    ) -> "Training":
        if is_survival:
            targets = read_survival("y", y, table.n_rows)
            if not (times := list_times(targets, weights))["event"].any():
                raise ValueError("y has no event in the rows that have a positive sample_weight")
            return cls(schema, table, targets, None, weights, times=times)
        classes, targets = read_classes(y, table.n_rows) if classify else (None, read_values(y, table.n_rows))
        frame = open_frame("y", y) if targets.ndim > 1 else None
        labels = None if frame is None else list(frame.keys)
        return cls(schema, table, targets, classes, weights, output_labels=labels)

    def with_parts(self, parts: tuple[DatePart, ...]) -> "Training":
        """The same rows, with these parts of their dates."""
        if parts == self.schema.parts:
            return self
        schema = replace(self.schema, parts=parts)
        return replace(
            self, schema=schema, table=schema.make_table(matrix_of(self.table)[:, : schema.n_features])
        )

    @property
    def is_survival(self) -> bool:
        return self.times is not None

    @property
    def n_targets(self) -> int:
        return self.targets[0].size

    @property
    def n_outputs(self) -> int:
        """The numbers that a member gives for a row: one a target, or one a class."""
        return self.n_targets if self.classes is None else sum(map(len, list_classes(self.classes)))

    def sole_classes(self, call: str) -> Array | None:
        """`classes`, for a call that cannot classify several outputs."""
        if isinstance(self.classes, list):
            require_one_target(len(self.classes), call)
        return None if self.classes is None else list_classes(self.classes)[0]


def require_one_target(n_targets: int, call: str) -> None:
    if n_targets > 1:
        raise ValueError(f"{call} takes one output, but y has {n_targets}: fit a model for each column of y")
