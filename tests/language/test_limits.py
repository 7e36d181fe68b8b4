import random
import re
from pathlib import Path

import pytest

from sosdsl.errors import Error
from sosdsl.language.read import parse_model
from sosdsl.language.syntax import spellings

HERE = Path(__file__).parent


def chain(step, length):
    return "let a0 = x + 2\n" + "".join(
        f"let a{k + 1} = {step.replace('@', f'a{k}')}\n" for k in range(length)
    )


TOO_MUCH = {
    "degree": ("degree 500", "degree 500 is too high"),
    "poly": ("x' = poly(500)", "degree 500 is too high"),
    "certificate": ("certificate degree 500", "degree 500 is too high"),
    "power": ("x' = (x + 1)^500", "degree of this expression"),
    "family": ("state z[1..10^9]", "family is too large"),
    "families": ("for i in 1..5000: state z[i]", "too many variables"),
    "coefficients": ("state z[1..100]\ndegree 10", "too many unknown coefficients"),
    "tower": ("x' = 2^2^2^2^2^2", "too many digits"),
    "irrational tower": ("x' = pi^pi^pi^pi^pi", "too large"),
    "exponentials": ("x' = exp(exp(exp(exp(10))))", "too large"),
    "hidden power": ("x' = exp(x + 1e18*log(2))", "too many digits"),
    "power of a root": ("x' = (1 + sqrt(2))^(10^200)", "too large"),
    "next value": ("time discrete\nx' = 1e200\n(2^x)' >= 0", "too many digits"),
    "exponent": ("x' = 1e999999999", "too large"),
    "fractions": ("x' = sum(1/(10^200 + i) for i in 1..2000)", "too many digits"),
    "digits": ("x' = " + "9" * 5000, "too many digits"),
    "brackets": ("x' = " + "(" * 5000 + "x" + ")" * 5000, "nested too deeply"),
    "signs": ("x' = " + "-" * 5000 + "x", "nested too deeply"),
    "primes": ("x" + "'" * 5000 + " >= 0", "nested too deeply"),
    "loops": ("for i in 1..1: " * 2000 + "x >= 0", "nested too deeply"),
    "doubling degree": (chain("@*@", 60), "degree of this expression"),
    "doubling size": (chain("sin(@) + cos(@)", 60), "too many operations"),
    "doubling digits": (chain("@*@", 60).replace("x + 2", "3"), "too large"),
    "deep lets": (chain("sin(@)", 2000), "nested too deeply"),
    "lets from the far end": ("\n".join(reversed(chain("@ + 1", 2000).splitlines())), "nested too deeply"),
    "derivatives": ("x' = sin(x)*exp(x)/(1 + x^2)\nx" + "'" * 30 + " >= 0", "too many"),
    "terms": ("state z[1..50]\nx' = sum(z[i] for i in 1..50)^30", "too many terms"),
    "passes": ("for i in 1..10^9: x' >= i", "too many passes"),
    "nested passes": ("for i in 1..1000, j in 1..1000, k in 1..1000: x' >= i", "too many passes"),
    "clauses": ("for i in 1..20000: x' >= i", "too many statements"),
    "root": ("x' = sqrt(10^290 + 1)", "under a root has too many digits"),
    "tiny exponent": ("x' = diff((12^1e-300)^x, x)", "exponent has too many digits"),
    "characters": ("#" * 3_000_000, "too many characters"),
}


@pytest.mark.parametrize("case", TOO_MUCH)
def test_past_a_limit_the_cause_is_named(case):
    text, words = TOO_MUCH[case]
    with pytest.raises(Error, match=f"{words}.*the limit is"):
        parse_model(f"state x\n{text}")


def test_a_sum_of_5000_terms_is_ordinary():
    terms = [f"{i + j + 1}*x^{i}*y^{j}" for i in range(100) for j in range(50)]
    assert len(parse_model("state x, y\nx' = " + " + ".join(terms)).equations[0].args) == 5000


def mutants(seed, count):
    """Real programs with a few words or signs dropped, repeated, swapped or replaced."""
    paths = sorted([*HERE.glob("bad/*.dyn"), *(HERE.parents[1] / "models").glob("*.dyn")])
    programs = [re.sub("#.*", "", path.read_text(encoding="utf-8")) for path in paths]
    lines = [line for program in programs for line in program.splitlines()]
    extras = [
        *spellings().values(),
        *"xy01'^-*/=\n\"²∞\0",
        "poly()",
        "x[1]",
        "1..2",
        "for i in 1..2:",
        "1e300",
    ]
    pick = random.Random(seed)
    for _ in range(count):
        text = "\n".join([pick.choice(programs), *pick.choices(lines, k=pick.randrange(2))])
        words = re.findall(r"[<>]=|->|\.\.|[\w.]+|\S|\n", text)
        for _ in range(pick.randint(1, 3)):
            at = pick.randrange(len(words))
            words[at : at + pick.randrange(2)] = pick.choices(
                pick.choice([words, extras]), k=pick.randrange(2)
            )
        yield " ".join(words)


def test_fuzzing_fails_only_with_an_error():
    accepted = 0
    for text in mutants(seed=0, count=2500):
        try:
            parse_model(text)
            accepted += 1
        except Error as error:
            assert error.span is None or "^" in str(error)
    assert accepted > 30
