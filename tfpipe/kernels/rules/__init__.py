"""One rule for each TensorFlow op: from the fields of its inputs to those of its outputs."""

from tfpipe.kernels.rules import (  # noqa: F401  # importing registers them
    choices,
    colors,
    joins,
    moves,
    reductions,
    resizes,
    shapes,
    stateless,
    values,
    warps,
)
from tfpipe.kernels.rules.rule import RULES, Reader

__all__ = ["RULES", "Reader"]
