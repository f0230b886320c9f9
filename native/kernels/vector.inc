/* Vectors of LANES floats, through the compilers' vector extensions. */
#define INLINE static inline __attribute__((always_inline))

typedef float vec __attribute__((vector_size(4 * LANES)));
typedef int32_t ivec __attribute__((vector_size(4 * LANES)));
typedef float unaligned_vec __attribute__((vector_size(4 * LANES), aligned(4), may_alias));

INLINE vec load(const float *from) { return *(const unaligned_vec *)from; }
INLINE void store(float *to, vec value) { *(unaligned_vec *)to = value; }
INLINE vec splat(float value) { return value - (vec){0}; }

INLINE vec choose(ivec mask, vec when_set, vec otherwise) {
    return (vec)((mask & (ivec)when_set) | (~mask & (ivec)otherwise));
}

/* Compilers do not see that a comparison and a choice are one instruction. */
#ifdef LESSER
INLINE vec lesser(vec a, vec b) { return LESSER(a, b); }
INLINE vec greater(vec a, vec b) { return GREATER(a, b); }
#else
INLINE vec lesser(vec a, vec b) { return choose(a < b, a, b); }
INLINE vec greater(vec a, vec b) { return choose(a > b, a, b); }
#endif

#if defined(__clang__) || __GNUC__ >= 12
#define SHUFFLE(a, b, ...) __builtin_shufflevector(a, b, __VA_ARGS__)
#else
#define SHUFFLE(a, b, ...) __builtin_shuffle(a, b, (ivec){__VA_ARGS__})
#endif

/* One shuffle, applied to each group of four lanes: the only kind that is cheap everywhere. */
#if LANES == 4
#define SHUFFLE_FOURS(a, b, i, j, k, l) SHUFFLE(a, b, i, j, k, l)
#elif LANES == 8
#define SHUFFLE_FOURS(a, b, i, j, k, l) SHUFFLE(a, b, i, j, k, l, i + 4, j + 4, k + 4, l + 4)
#else
#define SHUFFLE_FOURS(a, b, i, j, k, l)                                                            \
    SHUFFLE(a, b, i, j, k, l, i + 4, j + 4, k + 4, l + 4, i + 8, j + 8, k + 8, l + 8, i + 12,      \
            j + 12, k + 12, l + 12)
#endif

/* The lanes of one group of four. */
#define FOUR(n) 4 * n, 4 * n + 1, 4 * n + 2, 4 * n + 3

INLINE void transpose(vec rows[LANES]) {
    for (vec *r = rows; r < rows + LANES; r += 4) {
        vec low01 = SHUFFLE_FOURS(r[0], r[1], 0, LANES, 1, LANES + 1);
        vec low23 = SHUFFLE_FOURS(r[2], r[3], 0, LANES, 1, LANES + 1);
        vec high01 = SHUFFLE_FOURS(r[0], r[1], 2, LANES + 2, 3, LANES + 3);
        vec high23 = SHUFFLE_FOURS(r[2], r[3], 2, LANES + 2, 3, LANES + 3);
        r[0] = SHUFFLE_FOURS(low01, low23, 0, 1, LANES, LANES + 1);
        r[1] = SHUFFLE_FOURS(low01, low23, 2, 3, LANES + 2, LANES + 3);
        r[2] = SHUFFLE_FOURS(high01, high23, 0, 1, LANES, LANES + 1);
        r[3] = SHUFFLE_FOURS(high01, high23, 2, 3, LANES + 2, LANES + 3);
    }
#if LANES == 8
    for (int i = 0; i < 4; i++) {
        vec top = rows[i], bottom = rows[i + 4];
        rows[i] = SHUFFLE(top, bottom, FOUR(0), FOUR(2));
        rows[i + 4] = SHUFFLE(top, bottom, FOUR(1), FOUR(3));
    }
#elif LANES == 16
    for (vec *r = rows; r < rows + 4; r++) {
        vec low01 = SHUFFLE(r[0], r[4], FOUR(0), FOUR(1), FOUR(4), FOUR(5));
        vec low23 = SHUFFLE(r[8], r[12], FOUR(0), FOUR(1), FOUR(4), FOUR(5));
        vec high01 = SHUFFLE(r[0], r[4], FOUR(2), FOUR(3), FOUR(6), FOUR(7));
        vec high23 = SHUFFLE(r[8], r[12], FOUR(2), FOUR(3), FOUR(6), FOUR(7));
        r[0] = SHUFFLE(low01, low23, FOUR(0), FOUR(2), FOUR(4), FOUR(6));
        r[4] = SHUFFLE(low01, low23, FOUR(1), FOUR(3), FOUR(5), FOUR(7));
        r[8] = SHUFFLE(high01, high23, FOUR(0), FOUR(2), FOUR(4), FOUR(6));
        r[12] = SHUFFLE(high01, high23, FOUR(1), FOUR(3), FOUR(5), FOUR(7));
    }
#endif
}

/* Lane i of the result is the sum of rows[i]. Spoils `rows`. */
INLINE vec sum_each(vec rows[LANES]) {
    transpose(rows);
    for (int lane = 1; lane < LANES; lane++) rows[0] += rows[lane];
    return rows[0];
}

INLINE void store_first(float *to, vec value, size_t count) {
    if (count == LANES)
        store(to, value);
    else
        for (size_t lane = 0; lane < count; lane++) to[lane] = value[lane];
}

/* For -126 to 126. The nearest whole power goes straight into the exponent's bits, and the series
 * for the rest is within 3e-6 after six terms. */
INLINE vec power_of_two(vec power) {
    ivec biased = __builtin_convertvector(power + 127.5f, ivec);
    vec x = (power - __builtin_convertvector(biased - 127, vec)) * 0.69314718f;
    vec series = splat(1);
    for (int term = 5; term > 0; term--) series = 1.0f + series * x * (1.0f / (float)term);
    return series * (vec)(biased << 23);
}
