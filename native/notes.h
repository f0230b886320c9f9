/* Notes: connected regions of a spectrogram, measured, and joined into calls. */
#ifndef BT_NOTES_H
#define BT_NOTES_H

#include "finder.h"

/* The latest rows, of which row r is at r modulo `capacity`. */
typedef struct {
    int32_t bands, capacity;
    float *level_db;
    uint8_t *pixels; /* 1 where it stands out */
} bt_picture;

static inline size_t bt_picture_place(const bt_picture *picture, int64_t row) {
    return (size_t)(row % picture->capacity) * picture->bands;
}

/* Its rows and bands are inclusive. */
typedef struct {
    int64_t first_row, last_row, peak_row;
    int32_t low, high, peak_band;
    float peak_db; /* its greatest level */
    float score;   /* the most by which a pixel stands above the background */
    float mass_db; /* the sum of how far each stands out, and above any echo */
} bt_region;

typedef struct {
    bt_event call;
    float peak_db;
} bt_note;

/* Whether it is hardly larger than the blur of a single instant at a single frequency, as is the
 * ping of a drop of rain. */
bool bt_region_is_a_speck(const bt_region *region, const bt_picture *picture, const bt_grid *grid);

bt_note bt_region_measure(const bt_region *region, const bt_picture *picture, const bt_grid *grid,
                          bt_event identity);

/* Makes one call of two notes that overlap in time, or nearly. */
void bt_note_join(bt_note *note, bt_note other);

#endif
