"""Reads a pipeline that was typed on the command line. Nothing in it is run as Python."""

import ast
import difflib
import operator
from collections.abc import Callable
from typing import Any

from turboloader import transforms

_OPERATORS: dict[type, Callable[[Any, Any], Any]] = {
    ast.BitOr: operator.or_,
    ast.Div: operator.truediv,
}


def parse(option: str, text: str) -> transforms.Transform:
    """Parses text such as "T.RandomResizedCrop(224) | RandAugment()". The "T." is optional."""
    try:
        found = _value(ast.parse(f"({text}\n)", mode="eval").body)
        return transforms.Compose([found])
    except SyntaxError as error:
        raise ValueError(f"{option} is not a pipeline ({error.msg}): {text}") from None
    except (TypeError, ValueError, AttributeError, ArithmeticError) as error:
        raise ValueError(f"{option}: {error}") from None


def _named(name: str) -> Any:
    if name not in transforms.__all__:
        close = difflib.get_close_matches(name, transforms.__all__, 1)
        guess = f"did you mean {close[0]}?" if close else "write numbers out, and quote strings"
        raise ValueError(f"there is no transform named {name}; {guess}")
    return getattr(transforms, name)


def _value(node: ast.expr) -> Any:
    match node:
        case ast.Name(name) | ast.Attribute(ast.Name("T" | "transforms" | "v2"), name):
            return _named(name)
        case ast.Attribute(owner, member) if member.isupper():  # It is a member of an enum.
            return getattr(_value(owner), member)
        case ast.Call(function, arguments, keywords):
            named = {str(keyword.arg): _value(keyword.value) for keyword in keywords}
            kind = _value(function)
            if not isinstance(kind, type):
                raise ValueError(f"{ast.unparse(function)} takes no more arguments")
            return kind(*map(_value, arguments), **named)
        case ast.BinOp(left, op, right) if type(op) in _OPERATORS:
            return _OPERATORS[type(op)](_value(left), _value(right))
        case ast.List(items) | ast.Tuple(items):
            return list(map(_value, items))
    try:
        return ast.literal_eval(node)
    except ValueError:
        raise ValueError(f"expected transforms and plain values, not {ast.unparse(node)}") from None
