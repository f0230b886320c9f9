/* Defines the tables KERNELS and SPECTRAL_KERNELS, with vectors of LANES floats. */
#include "spectra.inc"

#include "levels.inc"
#include "samples.inc"

const bt_kernels KERNELS = {
    .resample = resample,
    .to_float = to_float,
    .moving_mean = moving_mean,
    .decibels = decibels,
    .powers_of_two = powers_of_two,
    .extremes = extremes,
    .follow_floor = follow_floor,
    .reduce_rows = reduce_rows,
    .features = features,
    .quantize = quantize,
};
