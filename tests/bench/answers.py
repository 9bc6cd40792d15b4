"""Whether two engines gave the same answer."""

import decimal
import math
from typing import Any

from bench.engines import Rows


def same_answer(a: Rows, b: Rows) -> bool:
    """Equal as multisets. Engines round decimal quotients at different scales, hence the tolerance."""

    def cell(value: Any) -> tuple[str, float]:
        if isinstance(value, int | float | decimal.Decimal):
            return "", float(value)
        return str(value).rstrip(), 0.0

    left, right = (sorted([cell(value) for value in row] for row in rows) for rows in (a, b))
    return len(left) == len(right) and all(
        x[0] == y[0] and math.isclose(x[1], y[1], rel_tol=1e-6, abs_tol=0.011)
        for p, q in zip(left, right)
        for x, y in zip(p, q, strict=True)
    )
