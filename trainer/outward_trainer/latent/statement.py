"""States a trained model as a system for the checker."""

import re
from dataclasses import replace
from fractions import Fraction
from typing import Any, Literal

import numpy as np

from outward.interface.certificates import exactly
from outward.interface.graphs import Array
from outward.interface.networks import Model
from outward.interface.systems import Aim, Coupling, Learned, System
from outward_trainer.latent import model as trainable
from outward_trainer.latent.fitting import Fit
from outward_trainer.latent.observations import Observations
from outward_trainer.latent.sector_fit import SectorFit
from outward_trainer.latent.settings import Settings
from outward_trainer.lyapunov.formulas import rounded_up
from outward_trainer.lyapunov.networks import tanh_network
from outward_trainer.lyapunov.trained.functions import to_array

QUANTILE = 0.9
MATRIX_BITS = 24


def state_model(fit: Fit, data: Observations, settings: Settings) -> System:
    """Its margin is 0 and its error is not yet measured."""
    model, plant, d = fit.model, data.system, fit.model.dimensions
    y = fit.latent(data.before[data.typical])
    eta, rho = [f"eta{i + 1}" for i in range(d)], [f"rho{i + 1}" for i in range(y.shape[1] - d)]
    names = _unused(eta + rho, plant)
    eta, rho = names[:d], names[d:]
    sides = [exactly(rounded_up(side)) for side in np.quantile(np.abs(y[:, :d]), QUANTILE, axis=0)]
    radius = exactly(rounded_up(np.quantile(np.linalg.norm(y[:, d:], axis=1), QUANTILE)))
    region = {name: (f"-{side}", side) for name, side in zip(eta + rho, sides + [radius] * len(rho), strict=True)}
    drift, networks = _drift(model, eta, rho)
    mixing = to_array(model.mixing).astype(float)
    divisor = Fraction(2) ** (MATRIX_BITS - int(np.frexp(np.abs(mixing).max())[1]))
    aim = Aim("stability", alpha=settings.exact("alpha"), tolerance=settings.exact("tolerance"), margin=Fraction(0))
    constraints = (f"{squared_norm(rho)} <= {radius}**2",) if rho else ()
    return _about_plant(
        System(tuple(names), drift, region, aim, constraints=constraints, networks=networks),
        data,
        scales=tuple(Fraction(str(scale)) for scale in fit.units.scales),
        couplings=tuple(_coupling(layer) for layer in model.couplings if isinstance(layer, trainable.Coupling)),
        matrix=np.rint(mixing * float(divisor)).astype(np.int32),
        divisor=divisor,
    )


def state_sector_model(fit: SectorFit, data: Observations, settings: Settings) -> System:
    """Its states are the plant's, less the equilibrium. Its margin is 1 and its error is not yet measured."""
    names, scales = _unused([f"{name}_offset" for name in data.system.states], data.system), fit.units.scales
    linear, outward, inward, biases = map(to_array, (*fit.matrices(), fit.inward, fit.biases))
    network = tanh_network(
        [inward / scales[:, None], outward * scales], [biases, None], linear / scales[:, None] * scales
    )
    sides = (exactly(rounded_up(side)) for side in fit.reach * scales)
    region = {name: (f"-{side}", side) for name, side in zip(names, sides, strict=True)}
    alpha = settings.exact("alpha") if settings.alpha else Fraction(str(fit.alpha))
    aim = Aim("stability", alpha=alpha, tolerance=settings.exact("tolerance"), margin=Fraction(1), scope="sublevel")
    count = len(names)
    drift = tuple(_zero_at_rest(names, count))
    return _about_plant(
        System(tuple(names), drift, region, aim, equilibrium=("0",) * count, networks={"latent_f": network}),
        data,
        scales=(Fraction(1),) * count,
        couplings=(),
        matrix=np.eye(count, dtype=np.int32),
        divisor=Fraction(1),
    )


def _about_plant(model: System, data: Observations, **transport: Any) -> System:
    """Adds the change of coordinates, and the plant's noise with all that it names."""
    plant = data.system
    noise = plant.diffusion if plant.forcing is None else plant.forcing
    mass = None if plant.forcing is None else plant.mass
    used = set(re.findall(r"\w+", " ".join(text for row in (noise or ()) + (mass or ()) for text in row)))
    against: Literal["plant", "data"] = "plant" if data.simulated else "data"
    return replace(
        model,
        parameters={name: value for name, value in plant.parameters.items() if name in used},
        networks=model.networks | {name: network for name, network in plant.networks.items() if name in used},
        learned=Learned(
            plant.states, data.rest, error=Fraction(1), measured_on=against, diffusion=noise, mass=mass, **transport
        ),
    )


def _unused(names: list[str], plant: System) -> list[str]:
    while {*names} & {*plant.states, *plant.parameters, *plant.networks}:
        names = [f"{name}_" for name in names]
    return names


def _zero_at_rest(read: list[str], rows: int) -> list[str]:
    here, at_rest = ", ".join(read), ", ".join("0" * len(read))
    return [f"latent_f({here})[{i}] - latent_f({at_rest})[{i}]" for i in range(rows)]


def squared_norm(names: list[str]) -> str:
    return " + ".join(f"{name}**2" for name in names)


def _network(network: trainable.Network, gain: Array | float = 1.0, linear: Array | None = None) -> Model:
    *hidden, last = map(to_array, network.weights)
    return tanh_network([*hidden, last * gain], [*map(to_array, network.biases), None], linear)


def _coupling(layer: trainable.Coupling) -> Coupling:
    bound = Fraction(trainable.LOG_SCALE_BOUND)
    return Coupling(tuple(layer.moved), bound, _network(layer.log_scale), _network(layer.shift))


def _drift(model: trainable.LatentModel, eta: list[str], rho: list[str]) -> tuple[tuple[str, ...], dict[str, Model]]:
    """In a cascade, ρ enters through a network of its own, so that the graph shows that η's rows do not read it."""
    A, read, d = to_array(model.matrix()), (eta + rho)[: model.reads], len(eta)
    networks = {"latent_f": _network(model.residual, to_array(model.pace), A[:, : len(read)].T)}
    drift = _zero_at_rest(read, len(A))
    if len(read) < len(A):
        networks["latent_A"] = tanh_network([A[d:, d:].T], [None])
        drift[d:] = [f"({row}) + latent_A({', '.join(rho)})[{i}]" for i, row in enumerate(drift[d:])]
    return tuple(drift), networks
