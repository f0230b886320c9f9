/* The second half of a detector: it finds calls in rows of levels, and reports them as events. */
#ifndef BT_FINDER_H
#define BT_FINDER_H

#include "meter.h"
#include "segmenter.h"

/* Where smoothed rows lie among the samples. */
typedef struct {
    const bt_meter *meter;
    int32_t rate_hz;
    int32_t smoothing_rows;
} bt_grid;

typedef struct {
    int64_t first;
    int32_t count;
    const float *level_db, *height_db; /* [count][bands]; heights are above the floor */
    int64_t earliest, latest;          /* nothing is known of them outside these positions */
} bt_rows;

static inline double bt_grid_rows_per_s(const bt_grid *grid) {
    return (double)grid->rate_hz / grid->meter->hop;
}

static inline int64_t bt_grid_start(const bt_grid *grid, int64_t row) {
    int64_t hop = grid->meter->hop;
    return grid->meter->row_origin + (grid->smoothing_rows - 1) * hop / 2 + row * hop;
}

static inline int64_t bt_grid_known_at(const bt_grid *grid, const bt_rows *rows, int64_t row) {
    int64_t frame = (row + grid->smoothing_rows - 1) / grid->meter->rows_per_frame;
    return BT_CLAMP(bt_meter_frame_end(grid->meter, frame), rows->earliest, rows->latest);
}

typedef struct bt_finder bt_finder;

/* Each kind begins with this, and is one allocation, released by free(). */
struct bt_finder {
    bt_grid grid;
    int64_t wait; /* the most samples that pass between a call's start or end and its event */
    void (*judge)(bt_finder *, const bt_rows *, bt_sink *);
    void (*finish)(bt_finder *, int64_t known_at, bt_sink *);
    void (*reset)(bt_finder *);
    bool (*may_have_heard)(const bt_finder *, int64_t since);
};

/* These take a checked configuration, and return NULL if memory runs out. Reset them before use. */
bt_finder *bt_swells_create(const bt_detector_config *config, bt_grid grid, bt_event identity);
bt_finder *bt_regions_create(const bt_detector_config *config, bt_grid grid, bt_event identity);
bt_finder *bt_clicks_create(const bt_detector_config *config, bt_grid grid, bt_event identity);

/* For a call that can be judged only when it is over. */
static inline void bt_report_whole(bt_event call, int64_t known_at, bt_sink *sink) {
    call.known_at = known_at;
    call.end = BT_MIN(call.end, known_at);
    call.kind = BT_ONSET;
    sink->events[sink->count++] = call;
    call.kind = BT_END;
    sink->events[sink->count++] = call;
}

#endif
