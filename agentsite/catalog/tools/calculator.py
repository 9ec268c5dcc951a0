"""Arithmetic in decimals, so 0.1 + 0.2 is 0.3. The context limits each number's size, and so CPU time."""

import ast
import decimal
import math
import operator
import unicodedata
from collections.abc import Callable
from decimal import Decimal
from typing import Any

from runtime import tool

MAX_LENGTH = 400
MAX_DIGITS = 200  # whole numbers are exact up to here, and larger ones are refused
SHOWN_DIGITS = 20

_CONTEXT = decimal.Context(prec=MAX_DIGITS, Emax=MAX_DIGITS - 1, Emin=-MAX_DIGITS)
_SYMBOLS = str.maketrans({"×": "*", "÷": "/", "−": "-", "^": "**", "²": "**2", "³": "**3"})


def _in_floats(function: Callable[[Decimal], float]) -> Callable[[Decimal], Decimal]:
    return lambda value: Decimal(repr(round(function(value), 15)))


_OPERATORS: dict[type[ast.AST], Callable[..., Any]] = {
    ast.Add: operator.add,
    ast.Sub: operator.sub,
    ast.Mult: operator.mul,
    ast.Div: operator.truediv,
    ast.FloorDiv: lambda a, b: math.floor(a / b),
    ast.Mod: lambda a, b: a - b * math.floor(a / b),
    ast.Pow: operator.pow,
    ast.UAdd: operator.pos,
    ast.USub: operator.neg,
}
_FUNCTIONS: dict[str, Callable[[Decimal], Any]] = {
    "abs": abs,
    "ceil": math.ceil,
    "floor": math.floor,
    "sqrt": Decimal.sqrt,
    "exp": Decimal.exp,
    "ln": Decimal.ln,
    "log10": Decimal.log10,
    "sin": _in_floats(math.sin),
    "cos": _in_floats(math.cos),
    "tan": _in_floats(math.tan),
}
_CONSTANTS = {"pi": Decimal("3.14159265358979323846264338328"), "e": Decimal(1).exp()}


@tool(effect="read")
def calculate(expression: str) -> str:
    """Evaluate an arithmetic expression, such as (2 + 3) * sqrt(16)."""
    source = " ".join(unicodedata.normalize("NFKC", expression.translate(_SYMBOLS)).split())
    if len(source) > MAX_LENGTH:
        raise ValueError(f"The expression is longer than {MAX_LENGTH} characters.")
    try:
        with decimal.localcontext(_CONTEXT):
            return _show(_evaluate(ast.parse(source, mode="eval").body, source))
    except SyntaxError:
        raise _not_arithmetic(source) from None
    except ZeroDivisionError:
        raise ValueError("It divides by zero.") from None
    except decimal.Overflow:
        raise ValueError(f"A number in it has more than {MAX_DIGITS} digits.") from None
    except decimal.InvalidOperation:
        raise ValueError("It has no value among the real numbers.") from None


def _evaluate(node: ast.expr, source: str) -> Decimal:
    match node:
        case ast.Constant(value=int(whole)) if not isinstance(whole, bool):
            value: Any = whole
        case ast.Constant(value=float()):
            value = source.encode()[node.col_offset : node.end_col_offset].decode()  # as written, not rounded
        case ast.Name(id=name) if name in _CONSTANTS:
            value = _CONSTANTS[name]
        case ast.UnaryOp(op, operand) if type(op) in _OPERATORS:
            value = _OPERATORS[type(op)](_evaluate(operand, source))
        case ast.BinOp(left, op, right) if type(op) in _OPERATORS:
            value = _OPERATORS[type(op)](_evaluate(left, source), _evaluate(right, source))
        case ast.Call(ast.Name(id=name), [argument], []) if name in _FUNCTIONS:
            value = _FUNCTIONS[name](_evaluate(argument, source))
        case ast.Call(ast.Name(id="round"), [argument, *places], []) if len(places) <= 1:
            step = Decimal(1).scaleb(-_evaluate(places[0], source) if places else 0)
            value = _evaluate(argument, source).quantize(step, decimal.ROUND_HALF_UP)
        case ast.Tuple():
            raise ValueError("A comma is ambiguous. Write numbers as 1234.5, without separators.")
        case _:
            raise _not_arithmetic(ast.unparse(node))
    if not (number := +Decimal(value)).is_finite():
        raise decimal.InvalidOperation
    return number


def _show(value: Decimal) -> str:
    if value == int(value):
        return str(int(value))
    return f"{value.normalize(decimal.Context(prec=SHOWN_DIGITS + max(value.adjusted(), 0))):f}"


def _not_arithmetic(text: str) -> ValueError:
    names = ", ".join([*_CONSTANTS, *_FUNCTIONS, "round"])
    return ValueError(f"{text!r} is not arithmetic. Use numbers, + - * / // % **, brackets and {names}.")
