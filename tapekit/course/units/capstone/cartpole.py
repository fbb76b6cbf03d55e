"""Plays CartPole episodes side by side, and turns them into one batch."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

LONGEST_EPISODE = 200
DISCOUNT = 0.95


class Batch(NamedTuple):
    """One row for each step of each episode."""

    states: NDArray[np.float32]
    actions: NDArray[np.int64]
    returns: NDArray[np.float32]
    """The discounted reward from that step on, scaled to lie between 0 and 1."""
    reward: float
    """The mean total reward of an episode."""


def play(policy: Callable[[Any], Any], *, seed: int, episodes: int = 16) -> Batch:
    """`policy` maps a batch of states to the logits of pushing left and right."""
    import gymnasium

    carts = gymnasium.make_vec(
        "CartPole-v1", episodes, vectorization_mode="vector_entry_point", max_episode_steps=LONGEST_EPISODE
    )
    state, _ = carts.reset(seed=seed)
    playing = np.ones(episodes, bool)
    steps = []
    while playing.any():
        # The largest logit after Gumbel noise is a draw from the softmax.
        action = np.argmax(np.asarray(policy(state)) + carts.np_random.gumbel(size=(episodes, 2)), axis=1)
        next_state, reward, fell, timed_out, _ = carts.step(action)
        # A cart restarts by itself when its episode ends. Those later steps are left out.
        steps.append((state, action, reward * playing, playing))
        state, playing = next_state, playing & ~fell & ~timed_out
    carts.close()
    states, actions, rewards, played = map(np.array, zip(*steps, strict=True))
    returns = (1 - DISCOUNT) * rewards.astype(np.float32)
    for step in reversed(range(len(returns) - 1)):
        returns[step] += DISCOUNT * returns[step + 1]
    return Batch(states[played], actions[played], returns[played], float(rewards.sum() / episodes))
