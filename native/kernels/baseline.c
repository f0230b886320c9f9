/* The kernels that any processor of the target runs (NEON on ARM), and the choice among kernels. */
#include "kernels.h"

#define LANES 4
#define KERNELS bt_kernels_baseline
#define SPECTRAL_KERNELS bt_spectral_kernels_baseline
#if defined(__aarch64__)
#include <arm_neon.h>
#define LESSER vminnmq_f32
#define GREATER vmaxnmq_f32
#define KERNELS_NAME "neon"
#elif defined(__x86_64__)
#define KERNELS_NAME "sse2"
#else
#define KERNELS_NAME "generic"
#endif
#include "all.inc"

const bt_kernels *bt_kernels_best(void) {
#if BT_MOST_LANES >= 8
    if (__builtin_cpu_supports("avx2") && __builtin_cpu_supports("fma")) return &bt_kernels_avx2;
#endif
    return &bt_kernels_baseline;
}

const bt_spectral_kernels *bt_spectral_kernels_best(void) {
#if BT_MOST_LANES >= 16
    if (__builtin_cpu_supports("avx512f")) return &bt_spectral_kernels_avx512;
#endif
#if BT_MOST_LANES >= 8
    if (bt_kernels_best() == &bt_kernels_avx2) return &bt_spectral_kernels_avx2;
#endif
    return &bt_spectral_kernels_baseline;
}

const char *bt_instruction_set(void) { return bt_spectral_kernels_best()->name; }
