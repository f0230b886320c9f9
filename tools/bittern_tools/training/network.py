"""The network, its training and its conversion to int8. Only this file imports TensorFlow."""

import math
import os
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import numpy as np

from bittern.card import Features
from bittern.quiet import silenced
from bittern_tools.training.examples import Examples, Floats

os.environ["KERAS_BACKEND"] = "tensorflow"
os.environ.setdefault("TF_CPP_MIN_LOG_LEVEL", "3")
with silenced():
    import keras
    import tensorflow as tf
    from keras import layers

    tf.config.list_physical_devices()

BATCH_SIZE = 48
_WIDTH = 192
_LEARNING_RATE = 8e-3
_WEIGHT_DECAY = 0.1
_DROPOUT = 0.3
_SOFTMAX_WEIGHT = 0.1


def _convolve(x: Any, filters: int, kernel: Any, strides: int = 1, padding: str = "same") -> Any:
    x = layers.Conv2D(filters, kernel, strides, padding, use_bias=False)(x)
    return layers.ReLU()(layers.BatchNormalization(momentum=0.95)(x))


def _pool(logits: Any) -> Any:
    """The log of the steps' mean odds, as the C core computes it."""
    return tf.reduce_logsumexp(logits, axis=1) - math.log(logits.shape[1])


class Network:
    """Finds local shapes, reads the whole spectrum at each step, then looks along time."""

    def __init__(self, features: Features, label_count: int, seed: int) -> None:
        keras.utils.set_random_seed(seed)
        self._shape = (features.window_frames, features.bands, 2)
        x = window = keras.Input(self._shape)
        for filters in (16, 32, 64):
            x = _convolve(x, filters, 3, strides=2)
        x = layers.SpatialDropout2D(_DROPOUT / 2)(x)
        x = _convolve(x, _WIDTH, (1, x.shape[2]), padding="valid")
        for steps in (5, 9):
            context = layers.DepthwiseConv2D((steps, 1), padding="same", use_bias=False)(x)
            x = layers.Add()([x, _convolve(context, _WIDTH, 1)])
        x = layers.SpatialDropout2D(_DROPOUT)(x)
        rare = keras.initializers.Constant(-math.log(label_count))
        logits = layers.Conv2D(label_count, 1, bias_initializer=rare)(x)
        self._model = keras.Model(window, layers.Reshape((x.shape[1], label_count))(logits))

    def fit(self, examples: Examples, steps: int, show_share: Callable[[float], None]) -> None:
        warmup = steps // 20
        schedule = keras.optimizers.schedules.CosineDecay(
            0.0, steps - warmup, warmup_target=_LEARNING_RATE, warmup_steps=warmup
        )
        optimizer = keras.optimizers.AdamW(schedule, weight_decay=_WEIGHT_DECAY)
        weights = self._model.trainable_variables

        def learn(windows: Any, targets: Any) -> None:
            with tf.GradientTape() as tape:
                logits = _pool(self._model(windows, training=True))
                each_label = tf.nn.sigmoid_cross_entropy_with_logits(targets * 0.97 + 0.002, logits)
                # A little competition between labels separates those that sound alike.
                ranking = -targets * tf.nn.log_softmax(logits)
                loss = tf.reduce_sum(each_label + _SOFTMAX_WEIGHT * ranking) / BATCH_SIZE
            optimizer.apply(tape.gradient(loss, weights), weights)

        compiled = tf.function(learn, autograph=False)
        with ThreadPoolExecutor(1) as drawing:
            next_batch = drawing.submit(examples.batch, BATCH_SIZE)
            for step in range(steps):
                batch, next_batch = next_batch.result(), drawing.submit(examples.batch, BATCH_SIZE)
                compiled(*batch)
                show_share(step / steps)

    def scores(self, windows: Floats) -> Floats:
        return np.asarray(tf.sigmoid(_pool(self._model(windows, training=False))))

    def to_int8(self, typical_windows: Floats) -> bytes:
        # LiteRT's C interface cannot size its buffers unless the batch size is fixed.
        window = keras.Input(self._shape, batch_size=1)
        with silenced():
            converter = tf.lite.TFLiteConverter.from_keras_model(
                keras.Model(window, self._model(window))
            )
            converter.optimizations = [tf.lite.Optimize.DEFAULT]
            converter.representative_dataset = lambda: ([each[None]] for each in typical_windows)
            converter.target_spec.supported_ops = [tf.lite.OpsSet.TFLITE_BUILTINS_INT8]
            converter.inference_input_type = converter.inference_output_type = tf.int8
            return bytes(converter.convert())
