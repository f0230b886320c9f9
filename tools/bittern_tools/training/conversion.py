"""TensorFlow, loaded quietly, and its converter."""

import os
import warnings
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np

from bittern.errors import BitternError, first_line
from bittern.quiet import silenced

os.environ["KERAS_BACKEND"] = "tensorflow"
os.environ.setdefault("TF_CPP_MIN_LOG_LEVEL", "3")
with silenced():
    import keras as keras
    import tensorflow as tf

    tf.config.list_physical_devices()

ABREAST = 2  # operations at a time
tf.config.threading.set_inter_op_parallelism_threads(ABREAST)
tf.config.threading.set_intra_op_parallelism_threads(
    max(1, (os.process_cpu_count() or 1) // ABREAST)
)

__all__ = ["ABREAST", "keras", "load_keras", "tf", "to_tflite"]


def load_keras(path: Path) -> Any:
    """Keras's safe mode refuses a file that holds code."""
    try:
        with silenced():
            model = keras.saving.load_model(path, compile=False, safe_mode=True)
        inputs = len(model.inputs)
    except Exception as error:  # Keras has no kind of its own.
        raise BitternError(
            f"Keras cannot load {path} ({first_line(error)}); if it has layers of its own, "
            "convert it to TFLite where those are defined, and export that."
        ) from error
    if inputs != 1:
        raise BitternError(f"{path} has several inputs, and a station has only audio to give.")
    return model


def to_tflite(model: Any, shape: Sequence[int], typical: Sequence[np.ndarray]) -> bytes:
    """In int8, if there are typical inputs to set its ranges by."""
    window = keras.Input(shape[1:], batch_size=1)
    try:
        with silenced(), warnings.catch_warnings(action="ignore"):
            converter = tf.lite.TFLiteConverter.from_keras_model(keras.Model(window, model(window)))
            if len(typical):
                converter.optimizations = [tf.lite.Optimize.DEFAULT]
                converter.representative_dataset = lambda: ([x.reshape(shape)] for x in typical)
                converter.target_spec.supported_ops = [tf.lite.OpsSet.TFLITE_BUILTINS_INT8]
                converter.inference_input_type = converter.inference_output_type = tf.int8
            return bytes(converter.convert())
    except Exception as error:  # Nor has the converter.
        raise BitternError(f"TensorFlow cannot convert the model: {first_line(error)}.") from error
