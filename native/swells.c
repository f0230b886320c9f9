/* Finds calls where the highest band swells above its floor: the energy and Hilbert detectors. */
#include "finder.h"

enum { ROWS_AT_ONCE = 256 };

typedef struct {
    bt_finder finder;
    const bt_kernels *kernels;
    bt_segmenter segmenter;
    float rejection_per_band;
    float call_peak_db[BT_MAX_BANDS]; /* each band's greatest height in the open call */
} swells;

/* A call's frequencies are those of the bands that came at least half as far above the threshold as
 * its highest. The threshold alone would let chance peaks of noise widen them. */
static void find_extent(const swells *self, bt_event *call) {
    const bt_meter *meter = self->finder.grid.meter;
    const float *peak_db = self->call_peak_db;
    float highest_db = peak_db[0];
    for (int32_t band = 1; band < meter->bands; band++)
        highest_db = BT_MAX(highest_db, peak_db[band]);
    float least_db = BT_MIN(highest_db, (highest_db + self->segmenter.threshold) / 2);

    int32_t low = 0, high = meter->bands - 1;
    while (low < high && peak_db[low] < least_db) low++;
    while (high > low && peak_db[high] < least_db) high--;
    call->low_hz = (float)(meter->low_hz + low * meter->band_width_hz);
    call->high_hz = (float)(meter->low_hz + (high + 1) * meter->band_width_hz);
}

/* Hands one row to the segmenter, and gives each event that follows its frequencies. */
static void observe(swells *restrict self, const bt_span *span, const float *restrict height_db,
                    bt_sink *sink) {
    bt_segmenter *segmenter = &self->segmenter;
    int32_t bands = self->finder.grid.meter->bands;
    bool new_call = !segmenter->open;
    bt_event *event = sink->events + sink->count;
    bt_segmenter_observe(segmenter, span, sink);
    const bt_event *end = sink->events + sink->count;

    if (event < end && event->kind == BT_END) {
        find_extent(self, event++);
        new_call = true;
    }
    if (!segmenter->sounding) return;
    if (new_call) memcpy(self->call_peak_db, height_db, bands * sizeof(float));
    for (int32_t band = 0; band < bands; band++)
        self->call_peak_db[band] = BT_MAX(self->call_peak_db[band], height_db[band]);
    if (event < end) find_extent(self, event);
}

static void judge(bt_finder *finder, const bt_rows *rows, bt_sink *sink) {
    swells *self = (swells *)finder;
    const bt_grid *grid = &finder->grid;
    int32_t bands = grid->meter->bands, hop = grid->meter->hop;
    float greatest_db[ROWS_AT_ONCE], total_db[ROWS_AT_ONCE];

    for (int32_t done = 0; done < rows->count; done += ROWS_AT_ONCE) {
        int32_t count = BT_MIN(ROWS_AT_ONCE, rows->count - done);
        const float *height_db = rows->height_db + done * bands;
        self->kernels->reduce_rows(height_db, count, bands, greatest_db, total_db);
        for (int32_t i = 0; i < count; i++) {
            /* The greatest height among the bands, less some of what they all share. */
            float score = greatest_db[i] - self->rejection_per_band * BT_MAX(total_db[i], 0);
            if (bt_segmenter_skip(&self->segmenter, score)) continue;

            int64_t row = rows->first + done + i, start = bt_grid_start(grid, row);
            bt_span span = {
                .known_at = bt_grid_known_at(grid, rows, row),
                .start = row ? start : 0,
                .end = start + hop,
                .next_start = start + hop,
                .score = score,
            };
            observe(self, &span, height_db + i * bands, sink);
        }
    }
}

static void finish(bt_finder *finder, int64_t known_at, bt_sink *sink) {
    swells *self = (swells *)finder;
    if (self->segmenter.open) find_extent(self, &self->segmenter.call);
    bt_segmenter_close(&self->segmenter, known_at, sink);
}

static void reset(bt_finder *finder) { bt_segmenter_reset(&((swells *)finder)->segmenter); }

static bool may_have_heard(const bt_finder *finder, int64_t since) {
    const bt_segmenter *segmenter = &((const swells *)finder)->segmenter;
    return segmenter->open || segmenter->reported_until > since;
}

bt_finder *bt_swells_create(const bt_detector_config *config, bt_grid grid, bt_event identity) {
    swells *self = calloc(1, sizeof *self);
    if (!self) return NULL;
    bt_segmenter *segmenter = &self->segmenter;
    bt_segmenter_init(segmenter, &config->calls, grid.rate_hz, identity);
    segmenter->threshold = (float)config->threshold_db;
    segmenter->hysteresis = (float)config->hysteresis_db;
    segmenter->drop = (float)config->drop_db;
    /* A lone band is its own mean, and would reject itself. */
    int32_t bands = grid.meter->bands;
    self->rejection_per_band = bands > 1 ? (float)config->broadband_rejection / (float)bands : 0;
    self->kernels = bt_kernels_best();
    int64_t wait = segmenter->min_duration + segmenter->merge_gap;
    self->finder = (bt_finder){grid, wait, judge, finish, reset, may_have_heard};
    return &self->finder;
}
