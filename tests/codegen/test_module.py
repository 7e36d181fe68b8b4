"""The generated file."""

import ast
import importlib.util
import os
import runpy
import subprocess
import sys

import pytest
import sympy as sp
from codegen.systems import dynamics, x, y
from hypothesis import example, given, settings
from hypothesis import strategies as st
from numpy.testing import assert_array_equal

from sosdsl.codegen.dynamics import Dynamics
from sosdsl.codegen.embed import quote
from sosdsl.codegen.module import module_source, save_module, write_module
from sosdsl.errors import Error


@settings(derandomize=True, deadline=None)
@given(st.text(st.sampled_from("\"'\\\n\r\0\ud800\u202eNx{}θ ")))
@example('""""; raise SystemExit; """\\')
def test_quoted_text_stays_text(text):
    assert ast.literal_eval(quote(text).encode().decode()) == text + "\n"


def test_any_names_and_heading(tmp_path):
    names = ("lambda", "θ", "x[1]", "np", "x0", "{rates}")
    states = tuple(map(sp.Symbol, names))
    heading = '# coding: latin-1\nθ′ = C:\\new\\N """ {rates}'
    system = Dynamics(states, (sp.Symbol("m"),), (*states[1:], sp.Symbol("m")), False, (1.0,) * 6)
    module = write_module(tmp_path / "my model.v2.py", module_source(system, heading))
    assert (names, ("m",)) == (module.STATES, module.INPUTS)
    assert module.__doc__.startswith(heading) and "under any licence" in module.__doc__
    assert_array_equal(module.f(range(6), 9), [1, 2, 3, 4, 5, 9])


@pytest.mark.parametrize("system", [dynamics(y, -x), dynamics(abs(x)), dynamics(x / 2, discrete=True)])
def test_embedded_files_share_no_names_and_import_little(system):
    tree = ast.parse(module_source(system, ""))
    defined = [node.name for node in tree.body if isinstance(node, ast.FunctionDef | ast.ClassDef)]
    for node in tree.body:
        if isinstance(node, ast.Assign | ast.AnnAssign):
            stored = [name for name in ast.walk(node) if isinstance(getattr(name, "ctx", None), ast.Store)]
            defined += [name.id for name in stored if isinstance(name, ast.Name)]
    assert sorted(defined) == sorted(set(defined))
    imported = {node.module for node in ast.walk(tree) if isinstance(node, ast.ImportFrom)}
    imported |= {
        alias.name for node in ast.walk(tree) if isinstance(node, ast.Import) for alias in node.names
    }
    assert {name.split(".")[0] for name in imported} - sys.stdlib_module_names == {
        "numpy",
        "numba",
        "llvmlite",
    }


def test_rewriting_a_path_gives_the_new_model(tmp_path):
    path, modules = tmp_path / "m.py", []
    for factor in (2, 3):
        modules.append(write_module(path, module_source(dynamics(factor * x), "")))
        os.utime(path, (0, 0))  # the same size and time: all that Python's and Numba's caches look at
        assert modules[-1].f([1]) == factor
        specification = importlib.util.spec_from_file_location("m", path)
        imported = importlib.util.module_from_spec(specification)
        specification.loader.exec_module(imported)
        assert imported.f([1]) == factor
    assert modules[0].f([1]) == 2


def test_an_unwritable_path(tmp_path):
    with pytest.raises(Error, match="cannot write"):
        write_module(tmp_path / "missing" / "m.py", "")


def run_beside(folder, program, **environment):
    program = f"import sys; sys.modules['sosdsl'] = sys.modules['sympy'] = None\n{program}"
    subprocess.run([sys.executable, "-c", program], cwd=folder, env=os.environ | environment, check=True)


def test_it_stands_alone_and_is_cached_under_any_name(tmp_path):
    source = module_source(dynamics(sp.S(777)), "")
    for name, factor in (("one", 1), ("two", 2)):  # edited copies of one module
        save_module(tmp_path / f"{name}.py", source.replace("777.0", f"{factor}.0"))
        run_beside(tmp_path, f"import {name}; assert {name}.f([0]) == {factor}")
    program = """
import runpy
for name, factor in (("one", 1), ("two", 2)):
    names = runpy.run_path(f"{name}.py", run_name="another")
    assert names["f"]([0]) == factor
    (kernel,) = names["_MODEL"].engine._compiled.values()
    assert kernel.stats.cache_hits and not kernel.stats.cache_misses
"""
    run_beside(tmp_path, program)


@pytest.mark.parametrize("private", ["cache._load_overload", "compiled.targetctx"])
def test_it_outlives_numbas_private_names(tmp_path, private):
    source = module_source(dynamics(-x), "")
    assert private in source
    save_module(path := tmp_path / "m.py", source.replace(private, f"{private}_as_it_was"))
    for hits in (0, 1):
        names = runpy.run_path(str(path))
        assert names["f"]([2]) == -2
        (kernel,) = names["_MODEL"].engine._compiled.values()
        assert len(kernel.stats.cache_hits) == hits


def test_it_needs_no_writable_folder_and_no_vector_extensions(tmp_path):
    save_module(tmp_path / "m.py", module_source(dynamics(-x), ""))
    blocked = tmp_path / "__pycache__"
    blocked.touch()  # a file in the folder's place stops even the superuser
    run_beside(
        tmp_path,
        "import m; assert abs(m.simulate([[1]] * 9, [0, 1])[:, 1] - 0.36787944).max() < 1e-8",
        **dict.fromkeys(["HOME", "XDG_CACHE_HOME", "NUMBA_CACHE_DIR"], str(blocked)),
        NUMBA_CPU_NAME="generic",
    )
