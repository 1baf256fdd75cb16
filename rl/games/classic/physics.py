"""The compiled games: how each one moves, and which shapes show it."""

from math import cos, pi, sin

import numpy as np

from qsweep.rl.native.structs import inner

CARTPOLE, ACROBOT, MOUNTAIN_CAR = range(3)

# A shape is a row of ten integers: corners, ink, then x and y of each corner, in pixels with y upwards.
# Four corners, clockwise, make a polygon; one makes the game's disc; none makes nothing.
SHAPES = (4, 10)
BLACK, BODY, JOINT = range(3)  # inks; each game has its own colours for the last two

Four = tuple[float, float, float, float]


@inner
def _box(shape: np.ndarray, ink: int, x: float, y: float, angle: float, sides: Four) -> None:
    """A rectangle with these left, right, bottom and top sides, turned about (x, y)."""
    left, right, bottom, top = sides
    c, s = cos(angle), sin(angle)
    shape[0], shape[1] = 4, ink
    for corner in range(4):
        u, v = left if corner < 2 else right, top if 0 < corner < 3 else bottom
        shape[2 + 2 * corner], shape[3 + 2 * corner] = int(c * u - s * v + x), int(s * u + c * v + y)


@inner
def _disc(shape: np.ndarray, ink: int, x: float, y: float) -> None:
    shape[0], shape[1], shape[2], shape[3] = 1, ink, int(x), int(y)


@inner
def _move_cartpole(state: np.ndarray, action: int) -> tuple[float, bool]:
    x, speed, angle, spin = state[0], state[1], state[2], state[3]
    c, s = cos(angle), sin(angle)
    # Barto, Sutton and Anderson (1983): a cart of 1 kg, a pole of 0.1 kg and 1 m, pushes of 10 N, Euler steps of 20 ms.
    push = ((10.0 if action == 1 else -10.0) + 0.05 * (spin * spin) * s) / 1.1
    turn = (9.8 * s - c * push) / (0.5 * (4 / 3 - 0.1 * (c * c) / 1.1))
    state[0], state[1] = x + 0.02 * speed, speed + 0.02 * (push - 0.05 * turn * c / 1.1)
    state[2], state[3] = angle + 0.02 * spin, spin + 0.02 * turn
    return 1.0, abs(state[0]) > 2.4 or abs(state[2]) > 24 * pi / 360


@inner
def _show_cartpole(state: np.ndarray, shapes: np.ndarray) -> None:
    x = state[0] * 125 + 300
    _box(shapes[0], np.int64(BLACK), x, 100.0, 0.0, (-25.0, 25.0, -15.0, 15.0))
    _box(shapes[1], np.int64(BODY), x, 107.5, -state[2], (-5.0, 5.0, -5.0, 120.0))
    _disc(shapes[2], np.int64(JOINT), x, 107.5)


@inner
def _acrobot_rates(at: Four, along: Four, time: float, torque: float) -> Four:
    """The derivative at `at + time * along`. Sutton and Barto's equations, for links of 1 kg, 1 m and inertia 1."""
    upper, lower = at[0] + time * along[0], at[1] + time * along[1]
    upper_spin, lower_spin = at[2] + time * along[2], at[3] + time * along[3]
    c, s = cos(lower), sin(lower)
    inertia, coupling = 3.5 + c, 1.25 + 0.5 * c
    lower_pull = 4.9 * sin(upper + lower)
    upper_pull = -(0.5 * lower_spin + upper_spin) * lower_spin * s + 14.7 * sin(upper) + lower_pull
    lower_turn = (torque + coupling / inertia * upper_pull - 0.5 * upper_spin * upper_spin * s - lower_pull) / (
        1.25 - coupling * coupling / inertia
    )
    return upper_spin, lower_spin, -(coupling * lower_turn + upper_pull) / inertia, lower_turn


@inner
def _move_acrobot(state: np.ndarray, action: int) -> tuple[float, bool]:
    at, torque = (state[0], state[1], state[2], state[3]), action - 1.0
    a = _acrobot_rates(at, at, 0.0, torque)  # one Runge-Kutta step of 0.2 s
    b = _acrobot_rates(at, a, 0.1, torque)
    c = _acrobot_rates(at, b, 0.1, torque)
    d = _acrobot_rates(at, c, 0.2, torque)
    for j in range(4):
        state[j] += 0.2 / 6 * (a[j] + 2 * b[j] + 2 * c[j] + d[j])
    for j in range(2):
        while abs(state[j]) > pi:
            state[j] -= 2 * pi if state[j] > 0 else -2 * pi
    state[2], state[3] = min(max(state[2], -4 * pi), 4 * pi), min(max(state[3], -9 * pi), 9 * pi)
    won = -cos(state[0]) - cos(state[0] + state[1]) > 1
    return 0.0 if won else -1.0, won


@inner
def _show_acrobot(state: np.ndarray, shapes: np.ndarray) -> None:
    c, s = cos(state[0]), sin(state[0])
    metre = 500 / 4.4
    for link in range(2):
        x, y = 250 + link * s * metre, 250 - link * c * metre
        angle = state[0] + link * state[1] - pi / 2
        _box(shapes[2 * link], np.int64(BODY), x, y, angle, (0.0, metre, -0.1 * metre, 0.1 * metre))
        _disc(shapes[2 * link + 1], np.int64(JOINT), x, y)


@inner
def _move_mountain_car(state: np.ndarray, action: int) -> tuple[float, bool]:
    speed = min(max(state[1] + ((action - 1) * 0.001 - 0.0025 * cos(3 * state[0])), -0.07), 0.07)
    place = min(max(state[0] + speed, -1.2), 0.6)
    state[0], state[1] = place, 0.0 if place == -1.2 and speed < 0 else speed
    return -1.0, place >= 0.5 and speed >= 0


@inner
def _show_mountain_car(state: np.ndarray, shapes: np.ndarray) -> None:
    unit = 600 / (0.6 + 1.2)
    x, y, tilt = (state[0] + 1.2) * unit, 10 + (sin(3 * state[0]) * 0.45 + 0.55) * unit, cos(3 * state[0])
    _box(shapes[0], np.int64(BLACK), x, y, tilt, (-20.0, 20.0, 0.0, 20.0))
    _disc(shapes[1], np.int64(JOINT), x + 10 * cos(tilt), y + 10 * sin(tilt))
    _disc(shapes[2], np.int64(JOINT), x - 10 * cos(tilt), y - 10 * sin(tilt))
    shapes[3, 0] = 0
    if x > 540:  # the flagpole stands in front of the wheels
        _box(shapes[3], np.int64(BLACK), 566.0, 332.0, 0.0, (0.0, 0.0, 0.0, 38.0))


@inner
def move(game: int, state: np.ndarray, action: int) -> tuple[float, bool]:
    """One step's reward, and whether it ended the game."""
    if game == CARTPOLE:
        return _move_cartpole(state, action)
    return _move_acrobot(state, action) if game == ACROBOT else _move_mountain_car(state, action)


@inner
def observe(game: int, state: np.ndarray, vector: np.ndarray) -> None:
    if game == ACROBOT:
        vector[0], vector[1], vector[2], vector[3] = cos(state[0]), sin(state[0]), cos(state[1]), sin(state[1])
        vector[4], vector[5] = state[2], state[3]
    else:
        for j in range(len(state)):
            vector[j] = state[j]


@inner
def show(game: int, state: np.ndarray, shapes: np.ndarray) -> None:
    if game == CARTPOLE:
        _show_cartpole(state, shapes)
    elif game == ACROBOT:
        _show_acrobot(state, shapes)
    else:
        _show_mountain_car(state, shapes)
