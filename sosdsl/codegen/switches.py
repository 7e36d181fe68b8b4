"""Finding the terms of a field that lie flat for long and then change at once: pulses, walls and switches.

Where exp(g) or tanh(g) is flat, no error estimate shows what lies ahead, so steps must be paced by g itself.
"""

from sosdsl.codegen.graph import Graph

_MOST_STATES = 6  # of one argument; those of a dense network would double its cost
_POLES = {"inverse", "log", "power"}  # steps that are paced by these would never pass them


def find_switches(graph: Graph, used: list[int]) -> tuple[list[int], list[int]]:
    """Among the nodes `used`, in order: the arguments of exp and tanh, and the phases of waves in them."""
    states: dict[int, set[int]] = {}
    phases: dict[int, set[int]] = {}
    poles: set[int] = set()
    arguments: set[int] = set()
    for number in used:
        operation, operands, _ = node = graph.nodes[number]
        states[number] = {number} if node.is_state else set().union(*(states[k] for k in operands))
        phases[number] = set().union(*(phases[k] for k in operands))
        if not states[number]:
            continue
        if operation in _POLES or poles.intersection(operands):
            poles.add(number)
        elif operation in ("sin", "cos"):
            phases[number].update(operands)
        elif operation in ("exp", "tanh") and len(states[number]) <= _MOST_STATES:
            arguments.update(operands)
    return sorted(arguments), sorted(set().union(*(phases[k] for k in arguments)))
