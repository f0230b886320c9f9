/* Small helpers that every stage uses. */
#ifndef BT_COMMON_H
#define BT_COMMON_H

#include <float.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "bittern.h"

#define BT_PI 3.14159265358979323846
#define BT_SILENCE_POWER 1e-15f
#define BT_SILENCE_DB (-150.0f)
#define BT_ABOVE_SILENCE_DB (BT_SILENCE_DB + 1)

#define BT_MIN(a, b) ((a) < (b) ? (a) : (b))
#define BT_MAX(a, b) ((a) > (b) ? (a) : (b))
#define BT_CLAMP(value, low, high) BT_MIN(BT_MAX(value, low), high)

/* False for NaN too. */
static inline bool bt_within(double value, double low, double high) {
    return value >= low && value <= high;
}

static inline bool bt_is_rate(int32_t rate_hz) {
    return bt_within(rate_hz, BT_MIN_RATE_HZ, BT_MAX_RATE_HZ);
}

static inline bool bt_is_band(double low_hz, double high_hz, int32_t rate_hz) {
    return bt_is_rate(rate_hz) && low_hz >= 0 && low_hz < high_hz && high_hz <= rate_hz / 2.0;
}

static inline bool bt_is_power_of_two(int32_t value) {
    return value > 0 && (value & (value - 1)) == 0;
}

static inline bool bt_is_frame_size(int32_t size) {
    return bt_is_power_of_two(size) && bt_within(size, BT_MIN_FRAME_SIZE, BT_MAX_FRAME_SIZE);
}

/* The first power of two from `low` that reaches `value`, or else `high`. */
static inline int32_t bt_power_of_two_from(double value, int32_t low, int32_t high) {
    while (low < value && low < high) low *= 2;
    return low;
}

/* Zeroed memory, aligned for any vector and to a cache line. Release it with free(). */
static inline void *bt_allocate_aligned(size_t size) {
    size_t padded = (size / 64 + 1) * 64;
    void *memory = aligned_alloc(64, padded);
    return memory ? memset(memory, 0, padded) : NULL;
}

#endif
