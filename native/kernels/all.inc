/* Defines the table KERNELS, named KERNELS_NAME, with vectors of LANES floats. */
#include "vector.inc"

#include "fft.inc"
#include "levels.inc"
#include "samples.inc"
#include "spectra.inc"

const bt_kernels KERNELS = {
    .name = KERNELS_NAME,
    .lanes = LANES,
    .filterbank = filterbank,
    .envelope = envelope,
    .resample = resample,
    .to_float = to_float,
    .moving_mean = moving_mean,
    .decibels = decibels,
    .reduce_rows = reduce_rows,
    .features = features,
    .quantize = quantize,
};
