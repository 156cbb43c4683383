"""A system and what is claimed of it, as its file states them. Every formula is text."""

from dataclasses import dataclass, field
from fractions import Fraction
from typing import Literal

from outward.claims.networks.model import Model
from outward.kernel.proof.points import Point
from outward.kernel.proof.rules import Integers

Rows = tuple[tuple[str, ...], ...]
Sides = tuple[tuple[Fraction, Fraction], ...]  # a box: the two ends for each state


@dataclass(frozen=True)
class Aim:
    """The table [claim] of a system file. Each theorem lists the keys that it needs, and those that it takes."""

    kind: Literal["stability", "safety", "reach-avoid", "attraction"]
    function: str | None = None
    alpha: Fraction | None = None
    tolerance: Fraction | None = None
    margin: Fraction | None = None
    scope: Literal["region", "sublevel"] | None = None
    initial: str | None = None
    unsafe: str | None = None
    goal: str | None = None
    horizon: Fraction | None = None
    probability: Fraction | None = None
    leaving: Literal["failure", "allowed"] | None = None


@dataclass(frozen=True)
class Coupling:
    """u[moved] ↦ u[moved]·exp(bound·tanh(log_scale(v))) + shift(v), where v is the rest of u."""

    moved: tuple[int, ...]
    bound: Fraction
    log_scale: Model
    shift: Model


@dataclass(frozen=True)
class Learned:
    """What makes a system a learned model: its states are y = T(x), and its noise is the plant's, pushed forward."""

    states: tuple[str, ...]  # x
    rest: Point
    scales: Point
    couplings: tuple[Coupling, ...]
    matrix: Integers
    divisor: Fraction
    error: Fraction  # of the drift, relative, as its author measured it; no verdict rests on it
    measured_on: Literal["plant", "data"]
    diffusion: Rows | None = None  # Σ(x)
    mass: Rows | None = None  # E(x): then `diffusion` is E·Σ


@dataclass(frozen=True)
class Distribution:
    """The law of one noise of a discrete-time system. Exactly one key is given."""

    normal: tuple[str, str] | None = None  # the mean, and the standard deviation
    uniform: tuple[str, str] | None = None  # the two ends
    exponential: str | None = None  # the rate


@dataclass(frozen=True)
class Control:
    """An input of the plant that a state feedback sets, within these limits."""

    name: str
    lower: str
    upper: str


@dataclass(frozen=True)
class Sampled:
    """Values that are computed at each multiple of the period, from time 0, and held until the next."""

    period: str
    held: dict[str, str] = field(default_factory=dict)  # a formula for each; every control is held as well


@dataclass(frozen=True)
class System:
    """docs/system-file.md describes each key."""

    states: tuple[str, ...]
    drift: tuple[str, ...]  # empty in discrete time
    region: dict[str, tuple[str, str]]
    claim: Aim
    diffusion: Rows | None = None
    forcing: Rows | None = None
    mass: Rows | None = None
    calculus: Literal["ito", "stratonovich"] = "ito"
    equilibrium: tuple[str, ...] | None = None
    constraints: tuple[str, ...] = ()
    parameters: dict[str, tuple[str, ...]] = field(default_factory=dict)  # a value, or the two ends of a range
    networks: dict[str, Model] = field(default_factory=dict)
    learned: Learned | None = None
    disturbances: dict[str, tuple[str, str]] | None = None  # the range of each signal
    step: tuple[str, ...] | None = None  # discrete time: the next state, in place of `drift`
    noise: dict[str, Distribution] | None = None  # what `step` may read: independent, and drawn afresh at each step
    controls: tuple[Control, ...] | None = None  # in the order of the controller's outputs
    controller: Model | None = None  # from the states to the controls; if it is absent, the witness gives it
    sampled: Sampled | None = None


@dataclass(frozen=True)
class RareExit:
    """The constants of LW + (θ/2)·|gᵀ∇W|² + a·W ≤ b."""

    theta: Fraction
    a: Fraction
    b: Fraction


@dataclass(frozen=True)
class HighMoment:
    """In discrete time, the mean of (W/m)^power gains at most `growth` in a step."""

    power: int
    growth: Fraction


@dataclass(frozen=True)
class Cut:
    """How one noise is cut, by its size in standard units. Beyond the window is its tail."""

    window: Fraction
    cells: tuple[Fraction, ...] | None = None  # the edges between its cells; without any list, moments are taken


@dataclass(frozen=True)
class Face:
    """A face of the region's box that no path crosses, so that W need not be high on it."""

    state: str
    side: Literal["lower", "upper"]
    strict: bool  # the drift points strictly inward; otherwise it may vanish, and must be Lipschitz


@dataclass(frozen=True)
class Starts:
    """W ≤ level on the box. A quadratic W needs no box, as the checker finds one."""

    level: Fraction
    box: Sides | None = None


@dataclass(frozen=True)
class LowerBowl:
    """W ≥ (x − x*)ᵀ·matrix·(x − x*) − offset."""

    matrix: tuple[Point, ...]
    offset: Fraction


@dataclass(frozen=True)
class Witness:
    """The function W and the constants of the theorem. Each kind of claim reads its own constants."""

    function: str
    networks: dict[str, Model] = field(default_factory=dict)
    c: Fraction = Fraction(0)
    m: Fraction = Fraction(0)
    a: Fraction = Fraction(0)
    b: Fraction = Fraction(0)
    zeta: Fraction = Fraction(0)
    start: Point = ()  # a point of `initial`; for attraction, a covered start outside `goal`
    definite_mass: bool = False  # show the mass matrix nonsingular by vᵀEv > 0, and not by its pivots
    mass_weights: Point | None = None  # for that, one for each row of E
    equilibrium: Point | None = None  # x*, where the system names none and the origin will not do
    rare: RareExit | None = None
    pathwise: Literal[True] | None = None  # with no noise, bound W along each path, and not in the mean
    sealed: tuple[Face, ...] | None = None
    hazard: Point | None = None  # a point of `unsafe` in the region, where leaving is allowed
    starts: Starts | None = None
    kept: Sides | None = None  # a box outside which W is at least its level
    bowl: LowerBowl | None = None
    controller: Model | None = None  # for a system that has controls, and gives no controller
    cuts: dict[str, Cut] | None = None  # in discrete time, by the name of the noise
    landing: Sides | None = None  # a box in which each step lands, unless a noise is in its tail
    moment: HighMoment | None = None
    invariant: Fraction | None = None  # a level of W that no step passes, unless a noise is in its tail
    growth_rate: Fraction | None = None  # r, for safety in discrete time by LW ≤ r·W + c
    between: str | None = None  # under sampled control: V, of the states, between W just after a sample and just before
    theta: Fraction | None = None  # for a sampled reach-avoid claim: e^(θW) does not grow in the mean
