"""The small network, and how it learns."""

import math
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import numpy as np

from bittern.card import Features
from bittern_tools.exporting.graph import TracedGraph
from bittern_tools.training.conversion import ABREAST, keras, tf, to_tflite
from bittern_tools.training.examples import UNKNOWN, Examples, Floats

BATCH_SIZE = 48
_WIDTH = 192
_LEARNING_RATE = 8e-3
_WEIGHT_DECAY = 0.1
_DROPOUT = 0.3
_SOFTMAX_WEIGHT, _EXCLUSIVE_SOFTMAX_WEIGHT = 0.1, 0.6
_STEP_WEIGHT = 0.5

layers = keras.layers


class _Normalization(layers.BatchNormalization):  # type: ignore[misc,name-defined]
    """Trains with TensorFlow's fused kernel. Keras's own takes a third of each step."""

    def call(self, inputs: Any, training: bool | None = None) -> Any:
        if not training:
            return super().call(inputs)
        outputs, *statistics = tf.compat.v1.nn.fused_batch_norm(inputs, self.gamma, self.beta)
        for moving, now in zip((self.moving_mean, self.moving_variance), statistics, strict=True):
            moving.assign(self.momentum * moving + (1 - self.momentum) * now)
        return outputs


def _convolve(x: Any, filters: int, kernel: int, strides: int = 1) -> Any:
    x = layers.Conv2D(filters, kernel, strides, "same", use_bias=False)(x)
    return layers.ReLU()(_Normalization(momentum=0.98)(x))


def _pool(logits: Any) -> Any:
    """The log of the steps' mean odds, as the C core computes it."""
    return tf.reduce_logsumexp(logits, axis=1) - math.log(logits.shape[1])


def _surprise(targets: Any, logits: Any) -> Any:
    """Cross-entropy where the truth is known. The targets stop short of sure, as labels do."""
    each = tf.nn.sigmoid_cross_entropy_with_logits(targets * 0.97 + 0.002, logits)
    return tf.reduce_sum(tf.where(targets == UNKNOWN, 0.0, each))


def _loss(step_logits: Any, targets: Any, step_targets: Any, are_exclusive: bool) -> Any:
    logits = _pool(step_logits)
    # Competition between labels separates those that sound alike, and most where they never meet.
    weight = _EXCLUSIVE_SOFTMAX_WEIGHT if are_exclusive else _SOFTMAX_WEIGHT
    ranking = -tf.reduce_sum(tf.floor(targets) * tf.nn.log_softmax(logits))
    # Knowing when each class calls parts it from the others in the same clips.
    timing = _surprise(step_targets, step_logits) / step_logits.shape[1]
    total = _surprise(targets, logits) + weight * ranking + _STEP_WEIGHT * timing
    return total / BATCH_SIZE


class Network:
    """Finds local shapes, reads the whole spectrum at each step, then looks along time."""

    def __init__(self, features: Features, label_count: int, seed: int) -> None:
        keras.utils.set_random_seed(seed)
        self._shape = (1, features.window_frames, features.bands, 2)
        x = window = keras.Input(self._shape[1:])
        for filters in (16, 32, 64):
            x = _convolve(x, filters, 3, strides=2)
        x = layers.SpatialDropout2D(_DROPOUT / 2)(x)
        x = _convolve(layers.Reshape((x.shape[1], 1, x.shape[2] * x.shape[3]))(x), _WIDTH, 1)
        for steps in (5, 9):
            context = layers.DepthwiseConv2D((steps, 1), padding="same", use_bias=False)(x)
            x = layers.Add()([x, _convolve(context, _WIDTH, 1)])
        x = layers.SpatialDropout2D(_DROPOUT)(x)
        rare = keras.initializers.Constant(-math.log(label_count))
        logits = layers.Conv2D(label_count, 1, bias_initializer=rare)(x)
        self._model = keras.Model(window, layers.Reshape((x.shape[1], label_count))(logits))
        self._scores = tf.function(
            lambda windows: tf.sigmoid(_pool(self._model(windows, training=False))),
            input_signature=[tf.TensorSpec((None, *self._shape[1:]))],
            autograph=False,
        )

    def fit(self, examples: Examples, steps: int, show_share: Callable[[float], None]) -> None:
        """Goes on from whatever it has learnt before."""
        warmup = steps // 20
        schedule = keras.optimizers.schedules.CosineDecay(
            0.0, steps - warmup, warmup_target=_LEARNING_RATE, warmup_steps=warmup
        )
        optimizer = keras.optimizers.AdamW(schedule, weight_decay=_WEIGHT_DECAY)
        weights = self._model.trainable_variables
        optimizer.build(weights)

        def learn(*batch: Any) -> None:
            # Operations this small gain nothing from threads, but halves of a batch run abreast.
            halves = zip(*(tf.split(part, ABREAST) for part in batch), strict=True)
            with tf.GradientTape() as tape:
                loss = sum(
                    _loss(self._model(x, training=True), y, step_y, examples.are_exclusive)
                    for x, y, step_y in halves
                )
            optimizer.apply(tape.gradient(loss, weights), weights)

        compiled = tf.function(learn, autograph=False)
        with ThreadPoolExecutor(1) as drawing:
            next_batch = drawing.submit(examples.batch, BATCH_SIZE)
            for step in range(steps):
                batch, next_batch = next_batch.result(), drawing.submit(examples.batch, BATCH_SIZE)
                compiled(*batch)
                show_share(step / steps)

    def scores(self, windows: Floats) -> Floats:
        return np.asarray(self._scores(windows))

    def to_int8(self, typical_windows: Floats) -> bytes:
        graph = TracedGraph(to_tflite(self._model, self._shape, list(typical_windows)), self._shape)
        return graph.cut(graph.input, graph.outputs[0])
