/* Finds calls as connected regions of a spectrogram, a row at a time.
 *
 * Runs of pixels that stand out join the regions that they touch. When a region ends it is a note,
 * if enough of it stands above the echo of what came before. Notes that overlap in time, or nearly,
 * are one call.
 */
#include "clipper.h"
#include "notes.h"

enum { NO_REGION = -1 };

/* An echo fades unevenly, so a fresh sound must be this far above what is expected of one. */
#define ABOVE_ECHO_DB 3
/* Pixels connect across this share of the gap across which notes do. */
#define BRIDGED_SHARE 0.25

typedef struct {
    int32_t region; /* that last had a pixel here, while it is open */
    int64_t row;    /* of that pixel */
    float echo_db;  /* what earlier sounds had left here when that region came */
} band_state;

typedef struct {
    bt_finder finder;
    bt_event identity;
    float threshold_db, least_mass_db;
    int32_t first_band;
    int64_t bridge_rows, min_duration, merge_gap;

    bt_clipper clipper;
    bt_picture picture;
    band_state bands[BT_MAX_BANDS];
    /* Every open region owns a band, so there are never more of them than that. */
    bt_region open[BT_MAX_BANDS];
    int32_t open_count;
    bt_note held; /* a call that later notes may still join */
    bool holding;
    int64_t reported_until;
    float storage[]; /* the picture's */
} regions;

static bool is_too_long(const regions *self, const bt_region *region) {
    return region->last_row - region->first_row >= self->clipper.longest_rows;
}

static void release(regions *self, int64_t known_at, bt_sink *sink) {
    bt_event call = self->held.call;
    call.start = BT_MAX(call.start, self->reported_until);
    if (self->holding && call.end - call.start >= BT_MAX(self->min_duration, 1)) {
        bt_report_whole(call, known_at, sink);
        self->reported_until = call.end;
    }
    self->holding = false;
}

static void take_note(regions *self, const bt_region *region, int64_t known_at, bt_sink *sink) {
    const bt_grid *grid = &self->finder.grid;
    if (region->score < self->threshold_db || region->mass_db < self->least_mass_db ||
        is_too_long(self, region) || bt_region_is_a_speck(region, &self->picture, grid))
        return;
    bt_note note = bt_region_measure(region, &self->picture, grid, self->identity);
    const bt_event *held = &self->held.call;
    bool is_near = note.call.start <= held->end + self->merge_gap;
    bool fits = note.call.end - held->start <= self->clipper.longest_rows * grid->meter->hop;
    if (self->holding && is_near && fits) {
        bt_note_join(&self->held, note);
    } else {
        release(self, known_at, sink);
        self->held = note;
        self->holding = true;
    }
}

static void hand_over(regions *self, int32_t from, int32_t to) {
    for (int32_t band = self->open[from].low; band <= self->open[from].high; band++)
        if (self->bands[band].region == from) self->bands[band].region = to;
}

/* The last region takes its number. */
static void forget(regions *self, int32_t number) {
    hand_over(self, --self->open_count, number);
    self->open[number] = self->open[self->open_count];
}

static void absorb(bt_region *region, const bt_region *part) {
    region->first_row = BT_MIN(region->first_row, part->first_row);
    region->last_row = BT_MAX(region->last_row, part->last_row);
    region->low = BT_MIN(region->low, part->low);
    region->high = BT_MAX(region->high, part->high);
    region->score = BT_MAX(region->score, part->score);
    region->mass_db += part->mass_db;
    if (part->peak_db <= region->peak_db) return;
    region->peak_db = part->peak_db;
    region->peak_row = part->peak_row;
    region->peak_band = part->peak_band;
}

/* Makes one region of all that a run touches, and gives its number. */
static int32_t connect(regions *self, const bt_region *run) {
    int32_t number = NO_REGION, last = BT_MIN(run->high + 1, self->picture.bands - 1);
    for (int32_t band = BT_MAX(run->low - 1, 0); band <= last; band++) {
        int32_t other = self->bands[band].region;
        if (other == NO_REGION || other == number ||
            run->last_row - self->bands[band].row > self->bridge_rows)
            continue;
        if (number == NO_REGION) {
            number = other;
            continue;
        }
        int32_t kept = BT_MIN(number, other), lost = BT_MAX(number, other);
        absorb(&self->open[kept], &self->open[lost]);
        hand_over(self, lost, kept);
        forget(self, lost);
        number = kept;
    }
    if (number == NO_REGION) self->open[number = self->open_count++] = *run;
    return number;
}

typedef struct {
    int64_t number;
    const float *level_db, *height_db, *background_db, *echo_before_db;
    const uint8_t *pixels;
} row_view;

static void add_run(regions *self, const row_view *row, int32_t low, int32_t high) {
    int64_t now = row->number;
    bt_region run = {now, now, now, low, high, low, -INFINITY, -INFINITY, 0};
    int32_t number = connect(self, &run);
    for (int32_t band = low; band <= high; band++) {
        band_state *state = &self->bands[band];
        if (state->region != number) state->echo_db = row->echo_before_db[band];
        state->region = number;
        state->row = now;
        float height_db = row->height_db[band], background_db = row->background_db[band];
        float least_db =
            BT_MAX(background_db + self->clipper.edge_db, state->echo_db + ABOVE_ECHO_DB);
        run.mass_db += BT_MAX(height_db - least_db, 0);
        run.score = BT_MAX(run.score, height_db - background_db);
        if (row->level_db[band] > run.peak_db) {
            run.peak_db = row->level_db[band];
            run.peak_band = band;
        }
    }
    absorb(&self->open[number], &run);
}

static void add_runs(regions *self, const row_view *row) {
    const uint8_t *end = row->pixels + self->picture.bands, *next = row->pixels + self->first_band;
    while ((next = memchr(next, 1, end - next))) {
        int32_t low = (int32_t)(next - row->pixels);
        while (next < end && *next) next++;
        add_run(self, row, low, (int32_t)(next - row->pixels) - 1);
    }
}

static void close_region(regions *self, int32_t number) {
    hand_over(self, number, NO_REGION);
    forget(self, number);
}

/* Closes the regions that nothing more can touch, and reports the call that none can join. */
static void settle(regions *self, const bt_rows *rows, int64_t row, bt_sink *sink) {
    const bt_grid *grid = &self->finder.grid;
    int64_t next_start = row + 1;
    for (int32_t number = self->open_count - 1; number >= 0; number--) {
        const bt_region *region = &self->open[number];
        if (row - region->last_row < self->bridge_rows) {
            if (!is_too_long(self, region)) next_start = BT_MIN(next_start, region->first_row);
            continue;
        }
        if (region->mass_db >= self->least_mass_db)
            take_note(self, region, bt_grid_known_at(grid, rows, row), sink);
        close_region(self, number);
    }
    if (self->holding && bt_grid_start(grid, next_start) > self->held.call.end + self->merge_gap)
        release(self, bt_grid_known_at(grid, rows, row), sink);
}

static void judge(bt_finder *finder, const bt_rows *rows, bt_sink *sink) {
    regions *self = (regions *)finder;
    int32_t bands = self->picture.bands;
    for (int32_t done = 0, count; done < rows->count; done += count) {
        const float *level_db = rows->level_db + done * bands,
                    *height_db = rows->height_db + done * bands;
        count = bt_clipper_run(&self->clipper, level_db, height_db, rows->count - done);
        size_t place = bt_picture_place(&self->picture, rows->first + done);
        for (int32_t i = 0; i < count; i++, place += bands) {
            if (place == (size_t)self->picture.capacity * bands) place = 0;
            row_view row = {rows->first + done + i,          level_db + i * bands,
                            height_db + i * bands,           self->clipper.background_db[i],
                            self->clipper.echo_before_db[i], self->clipper.pixels[i]};
            memcpy(self->picture.level_db + place, row.level_db, bands * sizeof(float));
            memcpy(self->picture.pixels + place, row.pixels, bands);
            add_runs(self, &row);
            settle(self, rows, row.number, sink);
        }
    }
}

static void finish(bt_finder *finder, int64_t known_at, bt_sink *sink) {
    regions *self = (regions *)finder;
    for (int32_t number = 0; number < self->open_count; number++)
        take_note(self, &self->open[number], known_at, sink);
    release(self, known_at, sink);
}

static void reset(bt_finder *finder) {
    regions *self = (regions *)finder;
    self->open_count = 0;
    self->holding = false;
    self->reported_until = 0;
    bt_clipper_reset(&self->clipper);
    for (int32_t band = 0; band < BT_MAX_BANDS; band++)
        self->bands[band] = (band_state){.region = NO_REGION};
}

static bool may_have_heard(const bt_finder *finder, int64_t since) {
    const regions *self = (const regions *)finder;
    for (int32_t number = 0; number < self->open_count; number++)
        if (self->open[number].score >= self->threshold_db) return true;
    return self->holding || self->reported_until > since;
}

bt_finder *bt_regions_create(const bt_detector_config *config, bt_grid grid, bt_event identity) {
    const bt_meter *meter = grid.meter;
    double rows_per_s = bt_grid_rows_per_s(&grid);
    int64_t bridge_rows = 1 + (int64_t)(BRIDGED_SHARE * config->calls.merge_gap_s * rows_per_s);
    int64_t longest_rows =
        (int64_t)(config->calls.max_duration_s * rows_per_s) + grid.smoothing_rows;
    size_t capacity = longest_rows + bridge_rows + 1, pixels = capacity * meter->bands;
    regions *self = calloc(1, sizeof *self + pixels * (sizeof(float) + 1));
    if (!self) return NULL;

    self->picture = (bt_picture){meter->bands, (int32_t)capacity, self->storage,
                                 (uint8_t *)(self->storage + pixels)};
    bt_clipper_init(&self->clipper, config, &grid);
    self->identity = identity;
    self->threshold_db = (float)config->threshold_db;
    double bands_below = (config->low_hz - meter->low_hz) / meter->band_width_hz;
    self->first_band = (int32_t)BT_CLAMP(bands_below, 0, meter->bands - 1);
    /* A padded frame has more bands than it resolves. */
    self->least_mass_db = (float)(config->min_mass_db * meter->frame_size / (2 * meter->hop));
    self->bridge_rows = bridge_rows;

    self->min_duration = llround(config->calls.min_duration_s * grid.rate_hz);
    self->merge_gap = llround(config->calls.merge_gap_s * grid.rate_hz);
    /* A call waits for a region that began just after it, and may have begun a whole call earlier.
     */
    int64_t wait = 2 * (int64_t)capacity * meter->hop + self->merge_gap;
    self->finder = (bt_finder){grid, wait, judge, finish, reset, may_have_heard};
    return &self->finder;
}
