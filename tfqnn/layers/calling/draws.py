"""The seeds from which a layer draws its shots and trajectories."""

from __future__ import annotations

import random

import keras
import tensorflow as tf

from tfqnn.engines.plan import subseed

_COUNTER_STEP = 256  # what TensorFlow adds to a Philox counter for each number that it skips


class SeedSequence(keras.random.SeedGenerator):
    """Gives the n-th call the seed (seed, n), and no two calls the same, even from several threads.

    Keras's generator reads its state and then writes it, so calls that overlap get one seed. TensorFlow has an op
    that does both under a lock, also in a SavedModel. It wants a Philox state: two words of counter, then a key.
    """

    state: keras.Variable

    def __init__(self, seed: int | None = None, name: str | None = None) -> None:
        seed = random.randint(1, 10**9) if seed is None else seed  # as Keras does, so `set_random_seed` governs it
        super().__init__(seed, name=name)
        start = [0, 0, seed]
        # From a function, since a layer may be made while a graph is traced.
        self.state = keras.Variable(
            lambda shape, dtype: tf.constant(start, dtype), (3,), "int64", trainable=False, name="seed_sequence_state"
        )

    def restart(self, seed: int | None) -> None:
        """Goes back to the first seed of a sequence. Without `seed`, it is a new one."""
        self.state.assign(SeedSequence(seed).state)

    @property
    def position(self) -> int:
        """How many seeds it has given."""
        return int(self.state.numpy()[0]) // _COUNTER_STEP

    @position.setter
    def position(self, position: int) -> None:
        self.state.assign([position * _COUNTER_STEP, 0, self.state.numpy()[2]])

    def next(self, ordered: bool = True) -> tf.Tensor:
        counter, _, key = tf.unstack(self._read_and_advance(), 3)
        # Each replica has a copy of the state, and they must not share their draws.
        replica = tf.distribute.get_replica_context()
        return subseed(tf.stack([key, counter // _COUNTER_STEP]), replica.replica_id_in_sync_group if replica else 0)

    def _read_and_advance(self) -> tf.Tensor:
        state = self.state.value
        if not isinstance(state, tf.Variable):  # in a stateless call, whose caller holds the state
            self.state.assign(state + tf.constant([_COUNTER_STEP, 0, 0], tf.int64))
            return state
        if tf.distribute.in_cross_replica_context():
            return tf.distribute.get_strategy().extended.update(state, _skip_one, group=False)[0]
        return _skip_one(state)


def _skip_one(state: tf.Variable) -> tf.Tensor:
    philox = tf.random.Algorithm.PHILOX.value
    return tf.raw_ops.RngReadAndSkip(resource=state.handle, alg=philox, delta=tf.constant(1, tf.uint64))
