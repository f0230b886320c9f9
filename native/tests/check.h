/* The C tests run where Python's cannot: under sanitizers, and on other processors. */
#ifndef BT_CHECK_H
#define BT_CHECK_H

#include <stdio.h>

#include "../common.h"

#define CHECK(condition)                                                                           \
    do {                                                                                           \
        if (!(condition)) {                                                                        \
            fprintf(stderr, "%s:%d: failed: %s\n", __FILE__, __LINE__, #condition);                \
            exit(1);                                                                               \
        }                                                                                          \
    } while (0)

#define CHECK_NEAR(value, expected, tolerance) CHECK(fabs((value) - (expected)) <= (tolerance))

/* From 0 to 1, and the same on every machine. */
static inline double next_random(uint64_t *state) {
    *state = *state * 6364136223846793005u + 1442695040888963407u;
    return (double)(*state >> 11) / 0x1p53;
}

/* Exactly as long as asked, so that a sanitizer sees any read past the end. */
static inline float *new_floats(size_t count) {
    float *values = calloc(count, sizeof *values);
    CHECK(values);
    return values;
}

void test_stages(void);

/* `model` may be NULL. Otherwise it is the two-label tone model that the Python tests build. */
void test_hmm(int rounds);
void test_listener(bt_model *model, int rounds);

#endif
