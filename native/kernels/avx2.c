/* The kernels for x86 processors with AVX2 and FMA. Nothing outside this file may use those. */
#include "kernels.h"

#if BT_MOST_LANES >= 8

#include <immintrin.h>

#ifdef __clang__
#pragma clang attribute push(__attribute__((target("avx2,fma"))), apply_to = function)
#else
#pragma GCC target("avx2,fma")
#endif

#define LANES 8
#define KERNELS bt_kernels_avx2
#define SPECTRAL_KERNELS bt_spectral_kernels_avx2
#define LESSER _mm256_min_ps
#define GREATER _mm256_max_ps
#define KERNELS_NAME "avx2"
#include "all.inc"

#ifdef __clang__
#pragma clang attribute pop
#endif

#endif
