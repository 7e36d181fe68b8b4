"""The `sosdsl` command."""

from sosdsl.cli.program import main

__all__ = ["main"]
