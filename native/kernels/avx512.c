/* The spectral kernels for x86 processors with AVX-512. Nothing outside this file may use it. */
#include "kernels.h"

#if BT_MOST_LANES >= 16

#include <immintrin.h>

#ifdef __clang__
#pragma clang attribute push(__attribute__((target("avx512f,fma"))), apply_to = function)
#else
#pragma GCC target("avx512f,fma")
#endif

#define LANES 16
#define SPECTRAL_KERNELS bt_spectral_kernels_avx512
#define LESSER _mm512_min_ps
#define GREATER _mm512_max_ps
#define KERNELS_NAME "avx512"
#include "spectra.inc"

#ifdef __clang__
#pragma clang attribute pop
#endif

#endif
