"""Each theorem's obligations against proofs/*.md, which are written again here as plain comparisons.

No claim here need be true, so nothing is searched for. The grid of eighths has points at which most comparisons tie.
"""

from itertools import product

import numpy as np
import pytest

from outward.kernel.arithmetic.interval import Interval
from outward.kernel.proof.obligation import Role
from outward.kernel.proof.points import bounds_on, met
from system_claims import claim

WHOLE = [-1, 1]
REGION = [[WHOLE, WHOLE]]
FACES = [[[-1, -1], WHOLE], [[1, 1], WHOLE], [WHOLE, [-1, -1]], [WHOLE, [1, 1]]]
ORIGIN = [[[0, 0], [0, 0]]]
A, B, C, ZETA = 3 / 16, 1 / 2, 1 / 8, 1 / 4  # W is a at x = ±1/2, and b or m at x = ±3/4
PLANE = {
    "states": ["x", "y"],
    "region": {"x": ["-1", "1"], "y": ["-1", "1"]},
    "constraints": ["y <= 0.75"],
    "drift": ["y", "0"],
    "diffusion": [["0.5"], ["0"]],
    "W": "x**2 - 1/16",
}
SETS = {"initial": "y >= 0.5", "unsafe": "y <= -0.75", "a": str(A), "b": str(B), "start": ["0", "0.5"]}
GOAL = {"goal": "-0.25 <= y <= 0", "zeta": str(ZETA)}
CONSTANTS = {
    "stability": {"alpha": "0.5", "margin": "2", "c": str(C), "m": str(B)},
    "safety": {**SETS, "c": str(C)},
    "reach-avoid": {**SETS, **GOAL},
    "attraction": {**GOAL, "a": str(A), "b": str(B), "start": ["0.5", "0.25"], "diffusion": None},
}
RARE = {"theta": "0.75", "a": "0.25", "b": "0.375"}


class Grid:
    """Points, and the values at them. Any inputs after the states are `rest`."""

    def __init__(self, inputs):
        ticks = np.arange(-8, 9, 1 if inputs <= 3 else 2) / 8
        self.points = np.array(list(product(ticks, repeat=inputs)))
        self.x, self.y, *self.rest = self.points.T
        x, y = self.x, self.y
        self.W, self.drift = x**2 - 1 / 16, 2 * x * y
        self.LW, self.variance = self.drift + 1 / 4, x**2
        self.R, self.tight = y <= 0.75, y == 0.75
        self.initial, self.unsafe, self.goal = y >= 0.5, y <= -0.75, (y >= -0.25) & (y <= 0)


def plane(kind, **changes):
    return claim(kind, **PLANE | CONSTANTS[kind] | changes)


def assert_states(stated, grid, expected, other_sides=()):
    """`expected` has each obligation's role, its boxes of states, and the points of the grid that break it."""
    assert [each.role for each in stated.obligations] == [role for role, _, _ in expected]
    for each, (role, boxes, broken) in zip(stated.obligations, expected, strict=True):
        whole = [[*box, *other_sides][: grid.points.shape[1]] for box in boxes]
        np.testing.assert_allclose(np.stack([each.boxes.lo, each.boxes.hi], -1), whole, atol=1e-9, err_msg=each.name)
        values = bounds_on(each.terms, Interval.of(grid.points)).midpoint().round(9)
        assert (met(each, values).any(-1) == broken).all(), each.name
        assert each.optional == (role is Role.VOLUME) and broken.any()


def boundary(p, low, faces=FACES):
    return [(Role.BOUNDARY, faces, p.R & low), (Role.CONSTRAINT, REGION, p.tight & low)]


def stability(p, growth, running=True, faces=FACES, margin=2):
    return [
        (Role.GENERATOR, REGION, p.R & running & (growth + p.W / 2 > C)),
        (Role.NONNEGATIVE, REGION, p.R & (p.W < 0)),
        (Role.CENTRE, ORIGIN, p.y >= 0.75),
        *boundary(p, p.W < B, faces),
        (Role.CENTRE, ORIGIN, (p.W >= B) | (margin * p.W > B)),
    ]


def volume(p):
    return Role.VOLUME, REGION, (p.W >= B) | ~p.R


def separation(p):
    return [
        (Role.NONNEGATIVE, REGION, p.R & (p.W < 0)),
        (Role.INITIAL, REGION, p.R & p.initial & (p.W > A)),
        (Role.UNSAFE, REGION, p.R & p.unsafe & (p.W < B)),
    ]


def attraction(p, change):
    return [
        (Role.GENERATOR, REGION, p.R & (p.W >= A) & (p.W <= B) & (change > -ZETA)),
        (Role.GOAL, REGION, p.R & (p.W <= A) & ~p.goal),
        *boundary(p, p.W < B),
        (Role.CENTRE, [[[0.5, 0.5], [0.25, 0.25]]], p.W >= B),
        volume(p),
    ]


# Continuous time.


@pytest.mark.parametrize("margin", [1, 2])
def test_stability_on_a_region(margin):
    p = Grid(2)
    assert_states(plane("stability", margin=str(margin)), p, stability(p, p.LW, margin=margin))


def test_stability_below_a_level_with_rare_exits():
    p = Grid(2)
    rare = (Role.RARE_EXIT, REGION, p.R & (p.W <= B) & (p.LW + 0.375 * p.variance + p.W / 4 > 0.375))
    assert_states(plane("stability", scope="sublevel", rare=RARE), p, [*stability(p, p.LW, p.W <= B), volume(p), rare])


def test_the_bare_inequality_with_a_tolerance():
    p = Grid(2)
    tolerance = (Role.CENTRE, ORIGIN, p.LW + 0.25 < C)
    assert_states(plane("stability", margin="0", tolerance="0.25"), p, [*stability(p, p.LW)[:3], tolerance])


def test_the_answers_that_a_witness_proposes():
    p = Grid(2)
    answers = {
        "starts": {"level": str(A), "box": [["-1", "0.5"], ["0", "1"]]},
        "kept": [["-0.5", "1"], ["-1", "0.25"]],
        "bowl": {"matrix": [["2", "-0.5"], ["-0.5", "1"]], "offset": "0.25"},
    }
    x, y = p.x - 0.25, p.y
    expected = [
        (Role.STARTS, [[[-1, 0.5], [0, 1]]], (p.W > A) | ~p.R),
        (Role.RANGE, [[[-1, -0.5], WHOLE], [WHOLE, [0.25, 1]]], p.R & (p.W < B)),
        (Role.BOWL, REGION, p.R & (p.W <= B) & (2 * x * x - x * y + y * y - 0.25 > p.W)),
    ]
    stated = plane("stability", scope="sublevel", equilibrium=["0.25", "0"], **answers)
    del stated.obligations[:-3]
    assert_states(stated, p, expected)


def test_safety_in_each_way():
    p = Grid(2)
    running, rest = p.R & (p.W <= B) & ~p.unsafe, [*separation(p), *boundary(p, p.W < B)]
    assert_states(plane("safety"), p, [(Role.GENERATOR, REGION, running & (p.LW > C)), *rest])
    rare = running & (p.LW + 0.375 * p.variance + p.W / 4 > 0.375)
    assert_states(plane("safety", rare=RARE), p, [(Role.RARE_EXIT, REGION, rare), *rest])
    pathwise = (Role.GENERATOR, REGION, running & (p.W >= A) & (p.drift > C))
    assert_states(plane("safety", pathwise=True, diffusion=None), p, [pathwise, *rest[1:]])
    assert_states(plane("safety", leaving="allowed"), p, [(Role.GENERATOR, REGION, running & (p.LW > C)), *rest[:3]])


def test_reach_avoid():
    p = Grid(2)
    falls = (Role.GENERATOR, REGION, p.R & (p.W <= B) & ~p.unsafe & ~p.goal & (p.LW > -ZETA))
    assert_states(plane("reach-avoid"), p, [falls, *separation(p), *boundary(p, (p.W < B) & ~p.goal)])


def test_attraction():
    p = Grid(2)
    assert_states(plane("attraction"), p, attraction(p, p.drift))


def face(state, side, strict=False):
    return {"state": state, "side": side, "strict": strict}


def test_sealed_faces():
    """On its face, a state has the value of that end."""
    p, sealed = Grid(2), [face("x", "upper"), face("y", "lower")]
    weak = plane("safety", drift=["x**2*y", "x + y + 0.5"], diffusion=[["0"], ["x + y + 1"]], sealed=sealed)
    low = p.R & (p.W < B)
    del weak.obligations[:4]
    crossings = [
        (Role.INWARD, FACES[1:2], low & (p.y > 0)),
        (Role.INWARD, FACES[2:3], low & ((p.x < 0.5) | (p.x != 0))),
    ]
    assert_states(weak, p, [*boundary(p, p.W < B, FACES[::3]), *crossings])
    strict = plane("attraction", sealed=[face("x", "lower", True)])
    del strict.obligations[5:], strict.obligations[:4]
    assert_states(strict, p, [(Role.INWARD, FACES[:1], low & (p.y <= 0))])


def test_a_mass_matrix_is_definite_on_the_faces_of_a_cube():
    p = Grid(4)
    u, v = p.rest
    stated = plane("stability", mass=[["x", "1"], ["y", "2"]], definite_mass=True, mass_weights=["3", "0.5"])
    assert Role.DEFINEDNESS not in [each.role for each in stated.obligations]
    del stated.obligations[1:]
    boxes = [[WHOLE, WHOLE, [1, 1], WHOLE], [WHOLE, WHOLE, WHOLE, [1, 1]]]
    assert_states(stated, p, [(Role.MASS, boxes, 3 * u * (p.x * u + v) + v * (p.y * u + 2 * v) / 2 <= 0)])


# Discrete time: x′ = x/2 + y + v and y′ = y/2, with v uniform on [−1, 1].

WINDOW = {"cuts": {"v": {"window": "0.75"}}}  # so the tail has the probability 1/4
Z = [[-0.75, 0.75]]
LANDING = {"landing": [["-1.5", "1"], ["-1", "1.25"]]}
BEYOND = [[[-1.5, -1], [-1, 1.25]], [[-1.5, 1], [1, 1.25]]]


def stepped(kind, **changes):
    system = {"drift": [], "diffusion": None, "step": ["x/2 + y + v", "y/2"], "noise": {"v": {"uniform": ["-1", "1"]}}}
    quiet = {"step": ["x/2 + y", "y/2"], "noise": None} if kind == "attraction" else {}
    return plane(kind, **system | quiet | changes)


class Steps(Grid):
    def __init__(self, inputs):
        super().__init__(inputs)
        self.mean = self.x / 2 + self.y
        self.next = self.mean + sum(self.rest)
        self.later = self.next**2 - 1 / 16
        self.in_window = 0.75 * (self.mean**2 - 1 / 16) + 0.75**3 / 3  # E[W(x′); no tail]
        self.LW = self.in_window - self.W if self.rest else self.mean**2 + 1 / 3 - self.x**2
        # λ = tr M = 1/3. With θ = 3/4, κ is just above 2.
        self.tilted = self.LW + 1.00001 / 3 + 2.00001 * 0.375 * (2 * self.mean) ** 2 / 3

    def leaps(self, running, floor=B):
        missed = (self.next < -1.5) | (self.next > 1)
        low = floor > self.W
        return [
            (Role.LANDING, REGION, self.R & running & missed),
            (Role.LEAP, BEYOND, low),
            (Role.LEAP, REGION, ~self.R & low),
        ]


def test_stability_in_steps_with_each_bound_on_exits():
    p = Steps(2)
    fourth = p.mean**4 + 2 * p.mean**2 + 1 / 5  # E x′⁴
    high_moment = (fourth - (p.mean**2 + 1 / 3) / 8 + 1 / 256 - p.W**2) / B**2
    exits = [
        (Role.RARE_EXIT, REGION, p.R & (p.W <= B) & each) for each in (p.tilted + p.W / 4 > 0.375, high_moment > 1)
    ]
    stated = stepped("stability", rare=RARE, moment={"power": 2, "growth": "1"})
    assert_states(stated, p, [*stability(p, p.LW), *exits])


def test_stability_in_steps_with_a_window():
    """A tail is charged with the greatest W on the box, or with m if the claim is sublevel or m is greater."""
    p = Steps(3)
    invariant = (Role.INVARIANT, REGION, p.R & (p.W <= A) & (p.later > A))
    whole = stepped("stability", **WINDOW, **LANDING, invariant=str(A), sealed=[], c=str(C - 1e-7))
    assert_states(whole, p, [*p.leaps(True), *stability(p, p.LW + 15 / 64 + 1e-7), invariant], Z)
    assert stepped("stability", **WINDOW).theorem.tail_charge(stepped("stability", m="8").witness) == 2

    concentrated = p.in_window / 0.75 - p.W + 0.375 * 0.6367 * (2 * p.next) ** 2
    rare = (Role.RARE_EXIT, REGION, p.R & (p.W <= B) & (concentrated + p.W / 4 > 0.375))
    sublevel = stepped("stability", **WINDOW, **LANDING, scope="sublevel", rare=RARE)
    assert_states(sublevel, p, [*p.leaps(p.W <= B), *stability(p, p.LW + B / 4, p.W <= B), volume(p), rare], Z)


def test_a_high_moment_counts_the_tail():
    p = Steps(3)
    fourth = 0.75 * p.mean**4 + 2 * 0.75**3 * p.mean**2 + 0.75**5 / 5
    squared = fourth - (0.75 * p.mean**2 + 0.75**3 / 3) / 8 + 0.75 / 256
    stated = stepped("stability", **WINDOW, moment={"power": 2, "growth": "1"})
    del stated.obligations[:-1]
    assert_states(stated, p, [(Role.RARE_EXIT, REGION, p.R & (p.W <= B) & ((squared - p.W**2) / B**2 + 0.25 > 1))], Z)


def test_with_no_margin_a_leap_need_only_end_where_W_is_not_negative():
    p = Steps(3)
    stated = stepped("stability", **WINDOW, **LANDING, margin="0", c=str(C - 1e-7))
    assert_states(stated, p, [*p.leaps(True, 0), *stability(p, p.LW + 15 / 64 + 1e-7)[:3]], Z)


def test_safety_in_steps_with_no_cut():
    p = Steps(2)
    running, rest = p.R & (p.W <= B) & ~p.unsafe, [*separation(p), *boundary(p, p.W < B)]
    for changes, growth in [({}, p.LW), ({"growth_rate": "2"}, p.LW - 2 * p.W), ({"theta": "0.75"}, p.tilted - 0.5)]:
        stated = stepped("safety", **changes, c=str(C + 0.5 * ("theta" in changes)))
        assert_states(stated, p, [(Role.GENERATOR, REGION, running & (growth > C)), *rest])


@pytest.mark.parametrize("leaving", ["failure", "allowed"])
def test_safety_in_steps_with_a_window(leaving):
    p, allowed = Steps(3), leaving == "allowed"
    running = p.R & (p.W <= B) & ~p.unsafe
    followed = running & (abs(p.next) <= 1) if allowed else running
    leaps, guarded = p.leaps(running, 0 if allowed else B), [] if allowed else boundary(p, p.W < B)
    in_the_mean = (Role.GENERATOR, REGION, followed & (p.LW + B / 4 > C))
    assert_states(
        stepped("safety", **WINDOW, **LANDING, leaving=leaving), p, [*leaps, in_the_mean, *separation(p), *guarded], Z
    )
    pathwise = (Role.GENERATOR, REGION, followed & (p.later > np.maximum(p.W, A) + C))
    assert_states(
        stepped("safety", **WINDOW, pathwise=True, leaving=leaving), p, [pathwise, *separation(p)[1:], *guarded], Z
    )


def test_reach_avoid_in_steps():
    """The boundary is free inside the goal only if a landing box covers the leaps."""
    p = Steps(3)
    running = p.R & (p.W <= B) & ~p.unsafe & ~p.goal
    falls = (Role.GENERATOR, REGION, running & (p.LW + B / 4 > -ZETA))
    expected = [*p.leaps(running), falls, *separation(p), *boundary(p, (p.W < B) & ~p.goal, FACES[1:])]
    assert_states(stepped("reach-avoid", **WINDOW, **LANDING, sealed=[face("x", "lower")]), p, expected, Z)
    p = Steps(2)
    falls = (Role.GENERATOR, REGION, p.R & (p.W <= B) & ~p.unsafe & ~p.goal & (p.tilted > 1))
    assert_states(stepped("reach-avoid", theta="0.75", zeta="-1"), p, [falls, *separation(p), *boundary(p, p.W < B)])


def test_attraction_in_steps():
    p = Steps(2)
    p.leaps = [(Role.LANDING, REGION, p.R & (p.W <= B) & (p.next > 1)), *p.leaps(True)[1:]]
    stays = (Role.INVARIANT, REGION, p.R & (p.W <= A) & (p.later > A))
    assert_states(stepped("attraction", **LANDING), p, [*p.leaps, stays, *attraction(p, p.later - p.W)])


# Sampled control: x′ = u, which holds −y/2 for half a unit of time.

HELD = [[-0.5, 0.5], [0, 1]]  # u, and the clock


def sampled(kind, **changes):
    loop = {
        "drift": ["u", "0"],
        "sampled": {"period": "0.5", "held": {"u": "-y/2"}},
        "W": "x**2 - 1/16 + u/2 + clock*y",
    }
    return plane(kind, **loop | changes)


class Samples(Grid):
    def __init__(self):
        super().__init__(4)
        (u, clock), plain = self.rest, self.W
        self.W, self.before, self.after = plain + u / 2 + clock * self.y, plain + u / 2 + self.y, plain - self.y / 4
        self.floor = 2 * self.x * u + 1 / 4
        self.LW = self.floor + 2 * self.y


def test_stability_between_samples():
    p, at_rest = Samples(), [[[0, 0]] * 4]
    expected = [
        (Role.SAMPLE, REGION, p.R & (p.after > p.before)),
        *stability(p, p.LW)[:2],
        (Role.CENTRE, at_rest, p.y >= 0.75),
        (Role.CENTRE, at_rest, p.floor + 0.25 < C),
        *boundary(p, p.W < B),
        (Role.CENTRE, at_rest, (p.after >= B) | (2 * p.after > B)),
    ]
    assert_states(sampled("stability", tolerance="0.25"), p, expected, HELD)


def test_reach_avoid_between_samples_by_way_of_V():
    p = Samples()
    V, running = p.x + p.y, p.R & (p.W <= B) & ~p.unsafe & ~p.goal
    nonnegative, _, unsafe = separation(p)
    expected = [
        (Role.SAMPLE, REGION, p.R & (p.before <= B) & (p.before < V)),
        (Role.SAMPLE, REGION, p.R & (V <= B) & (p.after > V)),
        (Role.GENERATOR, REGION, running & (p.LW + 0.375 * p.variance > -ZETA)),
        nonnegative,
        (Role.INITIAL, REGION, p.R & p.initial & (V > A)),
        unsafe,
        *boundary(p, (p.W < B) & ~p.goal),
    ]
    assert_states(sampled("reach-avoid", between="x + y", theta="0.75"), p, expected, HELD)
