"""Imports point one way."""

import ast
from pathlib import Path

import sosdsl

# Each part may import those on earlier lines, and no others.
LAYERS = [
    {"errors", "arrays"},
    {"deadline", "files"},
    {"language"},
    {"algebra"},
    {"data", "codegen", "solve"},
    {"clauses"},
    {"certify"},
    {"sos", "fit"},
    {"learn", "switched"},
    {"report"},
    {"api"},
    {"cli", "__init__"},
    {"__main__"},
]
ROOT = Path(sosdsl.__file__).parent


def imported_parts(path):
    for node in ast.walk(ast.parse(path.read_text(encoding="utf-8"))):
        if isinstance(node, ast.Import):
            names = [alias.name for alias in node.names]
        elif isinstance(node, ast.ImportFrom):
            names = [f"{node.module}.{alias.name}" for alias in node.names]
        else:
            continue
        yield from (name.split(".")[1] for name in names if name.startswith("sosdsl."))


def test_no_part_imports_a_later_one():
    level = {part: number for number, parts in enumerate(LAYERS) for part in parts}
    backward = {
        (str(path.relative_to(ROOT)), other)
        for path in ROOT.rglob("*.py")
        for part in [path.relative_to(ROOT).parts[0].removesuffix(".py")]
        for other in imported_parts(path)
        if other != part and level[other] >= level[part]
    }
    assert backward == set()
