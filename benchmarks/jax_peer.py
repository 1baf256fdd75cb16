"""DQNs that JAX compiles whole, on gymnax. This runs in an environment of its own, as gymnax pins an older gymnasium.

It takes its settings as JSON. For each line on stdin it trains for that many rounds, and answers with the updates made
over all seeds, the CPU seconds, and the mean return of the episodes that ended. Compiling comes before the first.
"""

import itertools
import json
import sys
import time
from collections.abc import Callable
from typing import Any

import gymnax
import jax
import jax.numpy as jnp
import optax
from jax import lax

Round = Callable[[Any], tuple[Any, Any]]  # from a state to the next, and the sum and the count of returns


def whole(s: dict[str, Any]) -> tuple[Any, Round]:
    """In the manner of PureJaxRL: game, replay and update in one `lax.scan`, and seeds under `vmap`.

    A round is one period of the target network, so copying it needs no branch. A round's random numbers and episode
    starts are drawn in bulk, and replay's cursor is shared by the seeds, so that it is written in place.
    Unrolling the actions, and one flat vector for Adam, made it no faster.
    """
    env, rules = gymnax.make(s["env"])
    actions, size, capacity = env.num_actions, env.observation_space(rules).shape[0], s["replay_size"]
    every, period, batch = s["update_every"], s["target_update"], s["batch_size"]
    optimizer = optax.adam(s["lr"])

    def q_values(weights: Any, x: Any) -> Any:
        for matrix, bias in weights[:-1]:
            x = jax.nn.relu(x @ matrix + bias)
        return x @ weights[-1][0] + weights[-1][1]

    def loss(weights: Any, rows: Any, targets: Any) -> Any:
        q = (q_values(weights, rows[:, :size]) * jax.nn.one_hot(rows[:, -3], actions)).sum(1)
        return optax.huber_loss(q, targets).mean()

    def start(key: Any) -> Any:
        widths = [size, *s["layers"], actions]
        weights = [
            (jax.random.uniform(jax.random.fold_in(key, i), (a, b), minval=-1) / a**0.5, jnp.zeros(b))
            for i, (a, b) in enumerate(itertools.pairwise(widths))
        ]
        game = *env.reset(key, rules), jnp.zeros(3)  # the episode's return, and the sum and count of those before
        return key, weights, optimizer.init(weights), jnp.zeros((capacity, 2 * size + 3)), game

    def one_round(state: Any, steps: Any) -> Any:
        key, target, moments, replay, game = state
        key, *keys = jax.random.split(key, 4)
        starts = jax.vmap(jax.vmap(lambda key: env.reset_env(key, rules)))(jax.random.split(keys[0], (period, every)))
        counts = steps + jnp.arange(period) * every
        epsilons = jnp.maximum(s["epsilon_end"], 1 - counts / s["epsilon_decay"])[:, None]
        chances = jax.random.uniform(keys[1], (period, every)) / epsilons
        explored = jnp.where(chances < 1, (chances * actions).astype(int), -1)
        picks = jax.random.uniform(keys[2], (period, batch)) * jnp.minimum(counts + every, capacity)[:, None]

        def turn(carry: Any, drawn: Any) -> Any:
            weights, moments, replay, game = carry
            count, picks, *each = drawn

            def act(game: Any, drawn: Any) -> Any:
                (seen, physics, tally), (explored, fresh) = game, drawn
                action = jnp.where(explored < 0, q_values(weights, seen).argmax(), explored)
                after, physics, reward, terminal, _ = env.step_env(key, physics, action, rules)
                over, total = terminal | env.is_truncated(physics, rules), tally[0] + reward
                row = jnp.concatenate([seen, after, jnp.array([action, reward, s["gamma"] * ~terminal])])
                tally = jnp.where(over, jnp.array([0, tally[1] + total, tally[2] + 1]), tally.at[0].set(total))
                return (*jax.tree.map(lambda a, b: jnp.where(over, a, b), fresh, (after, physics)), tally), row

            game, rows = lax.scan(act, game, tuple(each))
            replay = lax.dynamic_update_slice(replay, rows, (count % capacity, 0))
            rows = replay[picks]
            targets = rows[:, -2] + rows[:, -1] * q_values(target, rows[:, size : 2 * size]).max(1)
            changes, moments = optimizer.update(jax.grad(loss)(weights, rows, targets), moments)
            return (optax.apply_updates(weights, changes), moments, replay, game), None

        game = *game[:2], game[2].at[1:].set(0)
        carry, _ = lax.scan(turn, (target, moments, replay, game), (counts, picks.astype(int), explored, starts))
        return key, *carry

    def advance(state: Any) -> tuple[Any, Any]:
        own, steps = state
        own = jax.vmap(one_round, (0, None))(own, steps) if s["seeds"] > 1 else one_round(own, steps)
        return (own, steps + period * every), own[-1][-1].reshape(-1, 3)[:, 1:].sum(0)

    first = (
        jax.vmap(start)(jax.random.split(jax.random.key(0), s["seeds"])) if s["seeds"] > 1 else start(jax.random.key(0))
    )
    return (first, jnp.int32(0)), advance


def rejax_dqn(s: dict[str, Any]) -> tuple[Any, Round]:
    """Rejax's own training step. It keeps no returns."""
    from gymnax.wrappers.compat import LegacyStepAPIWrapper
    from rejax import DQN

    class Game(LegacyStepAPIWrapper):
        def __deepcopy__(self, memo: object) -> Game:  # Rejax copies its arguments, which this wrapper cannot bear
            return self

    dqn = DQN.create(
        env=Game(gymnax.make(s["env"])[0]),
        agent_kwargs={"activation": "relu"},
        num_envs=s["update_every"],  # it has no period of updates, so as many games act together, which is cheaper
        buffer_size=1000,  # it copies all of replay at each step, so a small one shows it at its best
        fill_buffer=0,
        batch_size=s["batch_size"],
        learning_rate=s["lr"],
        target_update_freq=s["target_update"] * s["update_every"],
        ddqn=False,
    )
    dqn = dqn.replace(agent=dqn.agent.clone(hidden_layer_sizes=tuple(s["layers"])))

    def one_round(state: Any) -> Any:
        return lax.fori_loop(0, s["target_update"], lambda _, state: dqn.train_iteration(state), state)

    if s["seeds"] == 1:
        return dqn.init_state(jax.random.PRNGKey(0)), lambda state: (one_round(state), jnp.zeros(2))
    first = jax.vmap(dqn.init_state)(jax.random.split(jax.random.PRNGKey(0), s["seeds"]))
    return first, lambda state: (jax.vmap(one_round)(state), jnp.zeros(2))


def main() -> None:
    settings = json.loads(sys.argv[1])
    state, advance = {"whole": whole, "rejax": rejax_dqn}[settings["peer"]](settings)

    def rounds(state: Any, count: Any) -> Any:
        def tallied(_: Any, carry: Any) -> Any:
            state, tally = advance(carry[0])
            return state, carry[1] + tally

        return lax.fori_loop(0, count, tallied, (state, jnp.zeros(2)))

    compiled = jax.jit(rounds).lower(state, 1).compile()
    for line in sys.stdin:
        started = time.process_time()
        state, (total, episodes) = jax.block_until_ready(compiled(state, int(line)))
        seconds = time.process_time() - started
        updates = int(line) * settings["target_update"] * settings["seeds"]
        print(updates, seconds, float(total) / max(float(episodes), 1), flush=True)


if __name__ == "__main__":
    main()
