"""A plugin in one file.

toolcrib serve --plugin examples/calculator.py
toolcrib call calculator.calculate a=0.1 operation=add b=0.2
"""

import decimal
import statistics
from dataclasses import dataclass
from decimal import Decimal
from typing import Annotated, Literal

from pydantic import BaseModel, Field

from toolcrib_worker import Context, ToolError, Toolkit


class Settings(BaseModel):
    precision: int = Field(28, ge=1, le=1000, description="Significant digits in a result.")


calculator = Toolkit("calculator", description="Decimal arithmetic.", config=Settings)


@calculator.tool(side_effects="none")
def calculate(
    ctx: Context[Settings],
    a: Decimal,
    operation: Literal["add", "subtract", "multiply", "divide", "power"],
    b: Decimal,
) -> Decimal:
    """Do one operation in decimal, so that 0.1 + 0.2 is 0.3.

    Args:
        a: The left operand.
        b: The right operand.
    """
    try:
        result: Decimal = getattr(decimal.Context(ctx.config.precision), operation)(a, b)
    except decimal.Overflow:
        raise ToolError("The result is too large. Use smaller operands.") from None
    except decimal.DecimalException:
        raise ToolError(f"To {operation} with {a} and {b} has no answer. Change one.") from None
    return result


@dataclass
class Summary:
    count: int
    mean: float
    median: float


@calculator.tool(side_effects="none")
def summarise(numbers: Annotated[list[float], Field(min_length=1)]) -> Summary:
    """Give the count, the mean and the median of some numbers."""
    return Summary(len(numbers), statistics.mean(numbers), statistics.median(numbers))
