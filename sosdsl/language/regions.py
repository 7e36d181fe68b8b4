"""Relations, sets, bounds and points."""

from collections.abc import Iterator

import sympy as sp

from sosdsl.language.hints import counted
from sosdsl.language.model import Point, Region
from sosdsl.language.scope import Indices, Scope, is_infinite, sign_of
from sosdsl.language.syntax import Node
from sosdsl.language.unknown import Unknown

_CLOSED_ONLY = (
    "a strict inequality cannot be proven or imposed; write `<=` or `>=`, with a margin if you need one"
)


def relation(scope: Scope, node: Node, indices: Indices, close: bool = False) -> Region:
    """With `close`, a strict linear inequality is read as its closure."""
    nonnegative, zero = [], []
    for left, sign, right, place in _comparisons(scope, node, indices):
        if sign == "!=":
            raise scope.error("`!=` can only stand in the `if` of a loop", place)
        low, high = (right, left) if sign[0] == ">" else (left, right)
        if is_infinite(low) or is_infinite(high):
            if sign == "=" or low is sp.oo or high is -sp.oo:
                raise scope.error("this can never hold", node)
        elif sign == "=":
            zero.append(left - right)
        else:
            gap = high if low is sp.S.Zero else high - low
            if sign in "<>" and not (close and scope.arithmetic.measure(gap).degree == 1):
                raise scope.error(_CLOSED_ONLY, place)
            nonnegative.append(gap)
    return Region(tuple(nonnegative), tuple(zero))


def region(scope: Scope, node: Node, indices: Indices, close: bool = False) -> Region:
    """A set in braces, or by its name."""
    if node.data == "name":
        name, *others = scope.members(node, indices)
        entry = scope.names.find(name, node, ["domain"])
        if entry.kind != "set" or others:
            raise scope.error(f"expected one set, such as `{{x >= 0}}`, but {entry.described}", node)
        return scope.names.value(entry, node)
    variables = {*scope.states, *scope.inputs}
    parts = []
    for child in node.children:
        part = relation(scope, child, indices, close)
        for side in part.nonnegative + part.zero:
            if side.has(Unknown) or not side.free_symbols <= variables:
                culprit = min(map(str, side.free_symbols - variables), default="a poly")
                raise scope.error(f"a set must be known, but this depends on {culprit}", child)
        parts.append(part)
    return Region(
        tuple(side for part in parts for side in part.nonnegative),
        tuple(side for part in parts for side in part.zero),
    )


def bounds(scope: Scope, node: Node, indices: Indices, close: bool) -> tuple[sp.Expr, sp.Expr]:
    """The two ends that a declaration gives. With `close`, an open end is read as closed."""
    if not node.children:
        return -sp.oo, sp.oo
    if node.children[0].data == "interval":
        opening, first, _, last, closing = node.children[0].children
        low, high = (scope.constant(end, indices, "a bound", infinite=True) for end in (first, last))
        strict = (opening == "(" and low is not -sp.oo) or (closing == ")" and high is not sp.oo)
    else:
        sign, end = sign_of(node.children[0]), scope.constant(node.children[1], indices, "a bound", True)
        if sign in ("=", "!="):
            advice = "a known number is a `const`, and a known start goes in `initial`"
            raise scope.error(f"a bound is `>=`, `<=` or `in [low, high]`; {advice}", node)
        low, high = (end, sp.oo) if sign[0] == ">" else (-sp.oo, end)
        strict = sign in "<>" and not is_infinite(end)
    if strict and not close:
        raise scope.error(_CLOSED_ONLY, node)
    exact = low.is_Rational and high.is_Rational
    if low is sp.oo or high is -sp.oo or (low > high if exact else float(low) > float(high)):
        raise scope.error(f"no number lies between these bounds, from {low} up to {high}", node)
    return low, high


def points(scope: Scope, node: Node, indices: Indices) -> tuple[Point, ...]:
    found = []
    for point in node.children:
        items = scope.unpacked(point.children, indices)
        if len(items) != len(scope.states):
            wanted = counted(len(scope.states), "number")
            raise scope.error(f"a point lists every state, so it needs {wanted}, not {len(items)}", point)
        found.append(tuple(scope.constant(*item, "a coordinate") for item in items))
    return tuple(found)


def _comparisons(scope: Scope, node: Node, indices: Indices) -> Iterator[tuple[sp.Expr, str, sp.Expr, Node]]:
    if node.data == "member":
        interval = node.children[1]
        opening, first, _, last, closing = interval.children
        low, middle, high = (
            scope.value_or_infinity(part, indices) for part in (first, node.children[0], last)
        )
        if low.is_Number and high.is_Number and low > high:
            raise scope.error(f"no number lies between these bounds, from {low} up to {high}", interval)
        yield low, "<=" if opening == "[" else "<", middle, interval
        yield middle, "<=" if closing == "]" else "<", high, interval
        return
    sides = [scope.value_or_infinity(side, indices) for side in node.children[::2]]
    for left, comparison, right in zip(sides, node.children[1::2], sides[1:], strict=False):
        yield left, sign_of(comparison), right, comparison
