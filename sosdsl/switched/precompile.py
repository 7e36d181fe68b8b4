"""A program that fills Numba's cache with the search's inner loops, by running them on one step."""

from fractions import Fraction

import numpy as np

from sosdsl.deadline import Deadline
from sosdsl.switched.jit import compile_kernel
from sosdsl.switched.problem import Problem, Tolerance
from sosdsl.switched.repair import repair
from sosdsl.switched.tree import explore

if __name__ == "__main__":
    compile_kernel()
    small, start = Fraction(1, 10), np.zeros((1, 2, 2))
    problem = Problem(np.ones((2, 1)), np.ones((2, 1)), Tolerance(small, small, small, Fraction(2), "linf"))
    repair(problem, start, start, Deadline())
    explore(problem, np.arange(1), 1, 1, Deadline())
