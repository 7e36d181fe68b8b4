"""Six textbook models fitted to measured data with no starting guess, against their least-squares optima.

The optima were found with SciPy, over simulated trajectories. --data names the folder that holds full/.
"""

import argparse
import time
from dataclasses import dataclass
from pathlib import Path

import sosdsl


@dataclass(frozen=True)
class Case:
    file: str
    text: str
    optimum: dict[str, float]
    squares: float
    columns: str = ""

    def model(self, folder):
        path = (folder / "full" / self.file).resolve().as_posix()
        return sosdsl.parse(f'{self.text}\nnoise equal\ndata "{path}" {self.columns}')


CASES = (
    Case(
        "lynx_hare.csv",
        """state hare, lynx >= 0
        param a, b, c, d
        hare' = a*hare - b*hare*lynx
        lynx' = d*hare*lynx - c*lynx""",
        {"a": 0.481199, "b": 0.024832, "c": 0.926018, "d": 0.027533},
        594.745,
    ),
    Case(
        "influenza_1978.csv",
        """state S, I in [0, 763]
        param beta, gamma
        hidden S
        initial S = 763 - I
        S' = -beta*S*I/763
        I' = beta*S*I/763 - gamma*I""",
        {"beta": 1.78818, "gamma": 0.45571},
        3589.85,
        "{I: in_bed}",
    ),
    Case(
        "alpha_pinene.csv",
        """state pinene, dipentene, alloocimene, pyronene, dimer >= 0
        param k1, k2, k3, k4, k5
        initial from data
        pinene' = -(k1 + k2)*pinene
        dipentene' = k1*pinene
        alloocimene' = k2*pinene - (k3 + k4)*alloocimene + k5*dimer
        pyronene' = k3*alloocimene
        dimer' = k4*alloocimene - k5*dimer""",
        {"k1": 5.92585e-5, "k2": 2.96340e-5, "k3": 2.04728e-5, "k4": 27.4468e-5, "k5": 3.99795e-5},
        19.8722,
    ),
    Case(
        "gause_paramecium.csv",
        """state aurelia, caudatum >= 0
        param r1, r2, K1, K2, alpha1, alpha2
        aurelia' = r1*aurelia*(1 - (aurelia + alpha1*caudatum)/K1)
        caudatum' = r2*caudatum*(1 - (caudatum + alpha2*aurelia)/K2)""",
        {"r1": 0.78517, "r2": 0.67308, "K1": 540.89, "K2": 201.50, "alpha1": 3.0533, "alpha2": 0.43542},
        66533.3,
    ),
    Case(
        "pendulum_real.csv",
        """state theta, omega
        param k, c
        theta' = omega
        omega' = -k*sin(theta) - c*omega""",
        {"k": 1.346086, "c": 0.012646},
        0.614383,
    ),
    Case(
        "oscillator_real.csv",
        """state x, v
        param k, c
        x' = v
        v' = -k*x - c*v""",
        {"k": 6.220197, "c": 0.013684},
        3560.98,
    ),
)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path, required=True)
    folder = parser.parse_args().data
    print("| Data | Largest error of a param | Sum of squares | At the optimum | Seconds |")
    print("|---|---|---|---|---|")
    for case in CASES:
        started = time.process_time()
        fit = case.model(folder).fit()
        seconds = time.process_time() - started
        error = max(abs(fit.params[name] / value - 1) for name, value in case.optimum.items())
        squares = fit.result.estimate.objective
        print(f"| {case.file} | {error:.4%} | {squares:.6g} | {case.squares:g} | {seconds:.2f} |")


if __name__ == "__main__":
    main()
