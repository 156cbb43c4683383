"""Systems from elsewhere than a file: the built-in arm, sympy expressions and sympy.physics.mechanics models."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import replace
from fractions import Fraction
from numbers import Integral
from typing import Any

import numpy as np
import tomli_w

from outward.interface.certificates import decode, encode, exactly
from outward.interface.commands import PathLike, at, require
from outward.interface.systems import MAX_STATES, System, dynamics_of
from outward_trainer.design.controllers import with_some_controller
from outward_trainer.files.outputs import SYSTEM, signed, write_output
from outward_trainer.lyapunov.formulas import shifted

ARM_ALPHAS = ((4, "2"), (6, "1"), (10, "0.2"), (14, "0.1"), (25, "0.05"), (40, "0.015"), (MAX_STATES // 2, "0.005"))


def arm(
    links: int,
    noise: str = "additive",
    *,
    rate: float = 30,
    gravity: float = 0,
    pose: Sequence[float] | None = None,
    **claim: Any,
) -> System:
    """Unit masses on links of length 0.5 under PD control, over |θ| ≤ 0.6 and |ω| ≤ rate.

    `noise` is "additive", "state" or "actuator". Keywords replace entries of the stability claim. The arm hangs
    under `gravity`. With a `pose`, θ is measured from those angles, and a constant torque holds the weight there.
    """
    require(
        isinstance(links, Integral) and 1 <= links <= MAX_STATES // 2, f"the arm has from 1 to {MAX_STATES // 2} links"
    )
    require(noise in ("additive", "state", "actuator"), "the arm's noise is additive, state or actuator")
    joints = range(1, links + 1)
    angles, rates = [f"theta{i}" for i in joints], [f"omega{i}" for i in joints]

    def coupling(function: str, i: int, j: int) -> str:
        weight = exactly(Fraction(links - max(i, j) + 1, 4))
        return weight if i == j else f"{weight}*{function}(theta{i} - theta{j})"

    def force(i: int) -> str:
        target, weight = targets[i - 1], exactly(Fraction(str(gravity)) * (links - i + 1) / 2)
        spring = f"-40*{shifted([f'theta{i}'], [target])[0]}"
        pull = f" - {weight}*(sin(theta{i}) - sin({exactly(target)}))" if target else f" - {weight}*sin(theta{i})"
        coriolis = "".join(f" - {coupling('sin', i, j)}*omega{j}**2" for j in joints if j != i)
        return f"{spring} - 8*omega{i}{coriolis}{pull if gravity else ''}"

    targets = [Fraction(0)] * links if pose is None else [Fraction(str(angle)) for angle in pose]
    require(len(targets) == links, f"pose: give {links} angles, one for each link")
    reach = {name: (x - Fraction("0.6"), x + Fraction("0.6")) for name, x in zip(angles, targets, strict=True)}
    mass = [["1" if i == j else "0" for j in joints] + ["0"] * links for i in joints]
    mass += [["0"] * links + [coupling("cos", i, j) for j in joints] for i in joints]
    strength = "0.05*(1 + abs(omega{}))" if noise == "state" else "0.05"
    rows = [["0"] * links] * links + [[strength.format(i) if i == j else "0" for j in joints] for i in joints]
    alpha = next(alpha for most, alpha in ARM_ALPHAS if links <= most)
    return _system(
        states=angles + rates,
        drift=rates + [force(i) for i in joints],
        mass=mass,
        equilibrium=targets + [0] * links if any(targets) else None,
        region=reach | dict.fromkeys(rates, (-rate, rate)),
        claim={"kind": "stability", "alpha": alpha, "margin": 10 if links <= 10 else 2 if links <= 25 else 0} | claim,
        **{"forcing" if noise == "actuator" else "diffusion": rows},
    )


def from_sympy(
    states: Sequence[Any],
    drift: Any = (),
    *,
    region: Mapping[Any, Any],
    claim: Mapping[str, Any],
    parameters: Mapping[Any, Any] | None = None,
    networks: Mapping[str, PathLike] | None = None,
    controls: Mapping[Any, Any] | None = None,
    controller: PathLike | None = None,
    sampled: Mapping[Any, Any] | None = None,
    **others: Any,
) -> System:
    """The keys of a system file, with sympy expressions, matrices and relations for its formulas.

    A float stands for its shortest decimal, so 0.1 is one tenth. A network is an undefined sympy Function.
    In discrete time, give `step` and `noise` in place of the drift. `sampled` is like {"period": 0.02, u: -x}.
    """
    from outward.interface.readers import listed_controls, nested_sampled, read_model

    vectors = {key: _listed(others[key]) for key in ("equilibrium", "step") if others.get(key) is not None}
    table: dict[str, Any] = {"states": list(states), "drift": _listed(drift), "region": region, "claim": claim}
    table["parameters"] = {name: _listed(value) for name, value in (parameters or {}).items()}
    table["controls"] = None if controls is None else listed_controls(as_text(controls))
    table["sampled"] = None if sampled is None else nested_sampled(as_text(sampled))
    system = _system(**table | others | vectors)
    system = replace(system, controller=None if controller is None else read_model(controller))
    system = replace(system, networks={name: read_model(path) for name, path in (networks or {}).items()})
    dynamics_of(with_some_controller(system))  # a mistake is reported here, and not when the system is first used
    return system


def from_mechanics(method: Any, **keywords: Any) -> System:
    """From a KanesMethod or LagrangesMethod whose equations are formed. The other keywords are `from_sympy`'s.

    The states are the coordinates, then the speeds; the rate of a coordinate q is named q_dot.
    """
    import sympy

    states = [*method.q, *method.u]
    require(method.mass_matrix_full.shape == (len(states),) * 2, "a model with Lagrange multipliers is not supported")
    mass, forces = (sympy.trigsimp(matrix) for matrix in (method.mass_matrix_full, method.forcing_full))
    signs = sympy.diag(*(-1 if mass[i, i].could_extract_minus_sign() else 1 for i in range(len(states))))
    return from_sympy(states, signs * forces, mass=signs * mass, **keywords)


def _listed(entries: Any) -> list[Any]:
    """Those of a list, an array or a sympy vector. A lone number or formula is a list of one."""
    return list(entries) if np.iterable(entries) and not isinstance(entries, str) else [entries]


def _system(**table: Any) -> System:
    return decode(System, as_text(table))


def as_text(value: Any) -> Any:
    """Tables and lists of numbers and expressions, with each of those as a system file would write it."""
    if isinstance(value, Mapping):
        table = {}
        for key, item in value.items():
            if item is not None:
                with at(name := as_text(key)):
                    table[name] = as_text(item)
        return table
    if hasattr(value, "tolist"):
        value = value.tolist()
    if isinstance(value, list | tuple):
        return [as_text(item) for item in value]
    if isinstance(value, int | float | Fraction):
        is_number = math.isfinite(value) if isinstance(value, float) else not isinstance(value, bool)
        require(is_number, f"{value} is not a finite number")
        return exactly(Fraction(str(value)))
    if isinstance(value, str):
        return " ".join(value.split())
    from outward_trainer.lyapunov.sympy_text import formula_text

    return formula_text(value)


def write_system(system: System, path: PathLike) -> None:
    """As a TOML file, so that `check --system` can hold a certificate against it."""
    has_files = system.networks or system.controller
    require(not has_files, "a system with networks must name their files; write its TOML file yourself")
    table = {key: value for key, value in encode(system).items() if value}
    table["region"] |= {"constraints": table.pop("constraints")} if system.constraints else {}
    if system.controls:
        table["controls"] = {control.name: [control.lower, control.upper] for control in system.controls}
    if system.sampled:
        table["sampled"] = {"period": system.sampled.period, **system.sampled.held}
    write_output(path, SYSTEM, signed(tomli_w.dumps(table).encode()))
