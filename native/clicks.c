/* Finds clicks in rows of Teager-Kaiser energy. A click is a peak with a dip on each side, so the
 * start of a whistle is not one; and it stands above what is left of the last, so an echo is not.
 */
#include "finder.h"

typedef struct {
    bt_finder finder;
    float threshold_db, drop_db, echo_decay_db; /* the decay is for each row */
    int64_t merge_gap, max_duration;

    float valley_db; /* the least height since the last peak, or lately */
    float echo_db;
    bool holding; /* a peak, until no higher one can join it */
    bool fell;    /* from it */
    int64_t reported_until;
    bt_event click;
} clicks;

/* The valley creeps up, so that a sound that swells slowly has none before its peak. */
#define VALLEY_RISE_DB 0.5f
/* The clicks of a buzz differ by about this much, and an echo is weaker. */
#define FIRST_ECHO_DB 3

static void release(clicks *self, int64_t known_at, bt_sink *sink) {
    if (self->holding && self->fell) {
        bt_report_whole(self->click, known_at, sink);
        self->reported_until = self->click.end;
    }
    self->holding = false;
}

static void judge(bt_finder *finder, const bt_rows *rows, bt_sink *sink) {
    clicks *self = (clicks *)finder;
    const bt_grid *grid = &finder->grid;
    const bt_meter *meter = grid->meter;
    bt_event *click = &self->click;

    for (int32_t i = 0; i < rows->count; i++) {
        const float *heights_db = rows->height_db + i * meter->bands;
        int32_t best = 0;
        for (int32_t band = 1; band < meter->bands; band++)
            if (heights_db[band] > heights_db[best]) best = band;
        float height_db = heights_db[best];
        int64_t row = rows->first + i, start = bt_grid_start(grid, row);

        if (self->holding) {
            bool over = height_db < self->threshold_db || height_db < click->score - self->drop_db;
            self->fell |= over;
            if (!self->fell) click->end = start + meter->hop;
            if (start > click->start + (self->fell ? self->merge_gap : self->max_duration))
                release(self, bt_grid_known_at(grid, rows, row), sink);
        }
        bool is_peak = self->holding
                           ? height_db > click->score
                           : height_db >= self->threshold_db && height_db > self->echo_db &&
                                 height_db >= self->valley_db + self->drop_db / 2;
        if (is_peak) {
            int64_t peak = start + meter->peak_offsets[i * meter->bands + best];
            click->start = BT_CLAMP(peak, self->reported_until, rows->latest - 1);
            click->end = start + meter->hop;
            click->score = self->valley_db = height_db;
            self->holding = true;
            self->fell = false;
        }
        self->valley_db = BT_MIN(self->valley_db + VALLEY_RISE_DB, height_db);
        self->echo_db =
            BT_MAX(self->echo_db - self->echo_decay_db, is_peak ? height_db - FIRST_ECHO_DB : 0);
    }
}

static void finish(bt_finder *finder, int64_t known_at, bt_sink *sink) {
    release((clicks *)finder, known_at, sink);
}

static void reset(bt_finder *finder) {
    clicks *self = (clicks *)finder;
    self->holding = false;
    self->valley_db = self->echo_db = 0;
    self->reported_until = 0;
}

static bool may_have_heard(const bt_finder *finder, int64_t since) {
    const clicks *self = (const clicks *)finder;
    return self->holding || self->reported_until > since;
}

bt_finder *bt_clicks_create(const bt_detector_config *config, bt_grid grid, bt_event identity) {
    clicks *self = calloc(1, sizeof *self);
    if (!self) return NULL;
    self->threshold_db = (float)config->threshold_db;
    self->drop_db = (float)config->drop_db;
    self->echo_decay_db = (float)(config->echo_decay_db_per_s / bt_grid_rows_per_s(&grid));
    self->merge_gap = llround(config->calls.merge_gap_s * grid.rate_hz);
    /* A click on the edge of two rows has its fall only in the second after its peak. */
    self->max_duration =
        BT_MAX(llround(config->calls.max_duration_s * grid.rate_hz), 2 * grid.meter->hop);
    self->click = identity;
    self->click.low_hz = (float)grid.meter->low_hz;
    self->click.high_hz = (float)config->high_hz;
    int64_t wait = BT_MAX(self->merge_gap, self->max_duration) + 2 * grid.meter->hop;
    self->finder = (bt_finder){grid, wait, judge, finish, reset, may_have_heard};
    return &self->finder;
}
