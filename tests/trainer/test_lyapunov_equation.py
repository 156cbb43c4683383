"""The Lyapunov equation, with noise and at the limit on states."""

import numpy as np
import pytest

from outward_trainer.lyapunov.plant.lyapunov_equation import lyapunov_matrix


def test_the_equation_is_solved_for_128_states():
    A, G = np.random.default_rng(0).normal(size=(2, 128, 128)) / 128**0.5
    A -= 2 * np.eye(128)
    P = lyapunov_matrix(A, [G], 0.3)
    assert np.allclose(A.T @ P + P @ A + G.T @ P @ G + 0.3 * P, -np.eye(128), atol=1e-7)


def test_there_is_no_solution_if_the_noise_or_the_rate_is_too_large():
    A = -np.eye(1)
    assert np.allclose(lyapunov_matrix(A, [np.eye(1)]), 1)
    assert lyapunov_matrix(A, [2 * np.eye(1)]) is None and lyapunov_matrix(A, rate=2.1) is None


def test_the_equation_of_a_step():
    step, noise = np.array([[0.0, 0.9], [-0.9, 0.1]]), np.array([[0.1, 0.0], [0.1, 0.1]])
    change = step - np.eye(2)
    P = lyapunov_matrix(change, [noise, change], 0.1)
    assert step.T @ P @ step + noise.T @ P @ noise - 0.9 * P == pytest.approx(-np.eye(2), abs=1e-7)
    assert lyapunov_matrix(change, [change], 0.2) is None
