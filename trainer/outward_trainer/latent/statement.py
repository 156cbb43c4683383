"""States a trained model as a system for the checker."""

import re
from fractions import Fraction

import numpy as np

from outward.interface.certificates import exactly
from outward.interface.graphs import Array
from outward.interface.networks import Model
from outward.interface.systems import Aim, Coupling, Learned, System
from outward_trainer.latent import model as trainable
from outward_trainer.latent.fitting import Fit
from outward_trainer.latent.observations import Observations
from outward_trainer.latent.settings import Settings
from outward_trainer.lyapunov.candidate import rounded_up
from outward_trainer.lyapunov.functions import to_array
from outward_trainer.lyapunov.networks import tanh_network

QUANTILE = 0.9
MATRIX_BITS = 24


def state_model(fit: Fit, data: Observations, settings: Settings) -> System:
    """Its margin is 0 and its error is not yet measured."""
    model, plant, d = fit.model, data.system, fit.model.dimensions
    y = fit.latent(data.before[data.typical])
    eta, rho = [f"eta{i + 1}" for i in range(d)], [f"rho{i + 1}" for i in range(y.shape[1] - d)]
    while {*eta, *rho} & {*plant.states, *plant.parameters, *plant.networks}:
        eta, rho = [f"{name}_" for name in eta], [f"{name}_" for name in rho]
    sides = [exactly(rounded_up(side)) for side in np.quantile(np.abs(y[:, :d]), QUANTILE, axis=0)]
    radius = exactly(rounded_up(np.quantile(np.linalg.norm(y[:, d:], axis=1), QUANTILE)))
    region = {name: (f"-{side}", side) for name, side in zip(eta + rho, sides + [radius] * len(rho), strict=True)}
    drift, networks = _drift(model, eta, rho)
    noise = plant.diffusion if plant.forcing is None else plant.forcing
    mass = None if plant.forcing is None else plant.mass
    used = set(re.findall(r"\w+", " ".join(text for row in (noise or ()) + (mass or ()) for text in row)))
    mixing = to_array(model.mixing).astype(float)
    divisor = Fraction(2) ** (MATRIX_BITS - int(np.frexp(np.abs(mixing).max())[1]))
    learned = Learned(
        plant.states,
        fit.rest,
        tuple(Fraction(str(scale)) for scale in fit.scales),
        tuple(_coupling(layer) for layer in model.couplings if isinstance(layer, trainable.Coupling)),
        np.rint(mixing * float(divisor)).astype(np.int32),
        divisor,
        Fraction(1),
        "plant" if data.simulated else "data",
        noise,
        mass,
    )
    return System(
        tuple(eta + rho),
        drift,
        region,
        Aim("stability", alpha=settings.exact("alpha"), tolerance=settings.exact("tolerance"), margin=Fraction(0)),
        constraints=(f"{squared_norm(rho)} <= {radius}**2",) if rho else (),
        parameters={name: value for name, value in plant.parameters.items() if name in used},
        networks=networks | {name: network for name, network in plant.networks.items() if name in used},
        learned=learned,
    )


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
    here, at_rest = ", ".join(read), ", ".join("0" * len(read))
    drift = [f"latent_f({here})[{i}] - latent_f({at_rest})[{i}]" for i in range(len(A))]
    if len(read) < len(A):
        networks["latent_A"] = tanh_network([A[d:, d:].T], [None])
        drift[d:] = [f"({row}) + latent_A({', '.join(rho)})[{i}]" for i, row in enumerate(drift[d:])]
    return tuple(drift), networks
