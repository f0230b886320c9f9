#include "notes.h"

/* Within this much of its peak, a speck covers fewer bins than this, for one blurred instant. */
#define CORE_DB 12
#define SPECK_BINS 4.0
/* A note is measured where it is within this much of its peak, so loudness changes no figure. */
#define MEASURED_DB 20
/* A note this much weaker than another is no part of the call's length. */
#define FAINTER_DB 15
#define LOUDER_THAN_AN_ECHO_DB 6

bool bt_region_is_a_speck(const bt_region *region, const bt_picture *picture, const bt_grid *grid) {
    int32_t count = 0;
    for (int64_t row = region->first_row; row <= region->last_row; row++) {
        size_t place = bt_picture_place(picture, row);
        for (size_t i = place + region->low; i <= place + region->high; i++)
            count += picture->level_db[i] >= region->peak_db - CORE_DB;
    }
    /* A padded frame has more bands than it resolves. */
    double speck =
        SPECK_BINS * (grid->smoothing_rows + 2) * grid->meter->frame_size / (2 * grid->meter->hop);
    return count < speck;
}

/* The top of the parabola through a band and its neighbours. */
static float hz_of_peak(const bt_meter *meter, const float *level_db, int32_t band) {
    double shift = 0;
    if (band > 0 && band < meter->bands - 1) {
        double below = level_db[band - 1], above = level_db[band + 1];
        double bend = below - 2 * level_db[band] + above;
        if (bend < 0) shift = BT_CLAMP((below - above) / (2 * bend), -0.5, 0.5);
    }
    return (float)(meter->low_hz + (band + 0.5 + shift) * meter->band_width_hz);
}

/* Follows the ridge from the peak, and so stays on one harmonic. Gives the frequency at its end,
 * and widens the call's box to hold it. */
static float follow_ridge(const bt_region *region, const bt_picture *picture, const bt_meter *meter,
                          int32_t direction, bt_event *call) {
    int32_t ridge = region->peak_band;
    float hz = 0;
    for (int64_t row = region->peak_row; row >= region->first_row && row <= region->last_row;
         row += direction) {
        size_t place = bt_picture_place(picture, row);
        const float *level_db = picture->level_db + place;
        int32_t band = ridge;
        while (band < region->high && level_db[band + 1] > level_db[band]) band++;
        while (band > region->low && level_db[band - 1] > level_db[band]) band--;
        bool is_heard =
            picture->pixels[place + band] && level_db[band] >= region->peak_db - MEASURED_DB;
        if (!is_heard && row != region->peak_row) continue;
        ridge = band;
        hz = hz_of_peak(meter, level_db, band);
        call->low_hz = BT_MIN(call->low_hz, hz);
        call->high_hz = BT_MAX(call->high_hz, hz);
    }
    return hz;
}

/* Where the whole note's spectrum is greatest. */
static float find_peak_hz(const bt_region *region, const bt_picture *picture,
                          const bt_meter *meter) {
    const bt_kernels *kernels = bt_kernels_best();
    int32_t low = BT_MAX(region->low - 1, 0), count = BT_MIN(region->high + 2, meter->bands) - low;
    float total[BT_MAX_BANDS] = {0}, power[BT_MAX_BANDS + BT_WIDEST_LANES] = {0};
    for (int64_t row = region->first_row; row <= region->last_row; row++) {
        memcpy(power, picture->level_db + bt_picture_place(picture, row) + low,
               count * sizeof *power);
        kernels->powers_of_two(power, count, 0.33219281f);
        for (int32_t i = 0; i < count; i++) total[low + i] += power[i];
    }
    kernels->decibels(total + low, count, total + low);
    int32_t best = region->low;
    for (int32_t band = best; band <= region->high; band++)
        if (total[band] > total[best]) best = band;
    return hz_of_peak(meter, total, best);
}

bt_note bt_region_measure(const bt_region *region, const bt_picture *picture, const bt_grid *grid,
                          bt_event identity) {
    bt_region loud = *region;
    loud.first_row = loud.last_row = region->peak_row;
    loud.low = loud.high = region->peak_band;
    for (int64_t row = region->first_row; row <= region->last_row; row++) {
        size_t place = bt_picture_place(picture, row);
        for (int32_t band = region->low; band <= region->high; band++) {
            if (!picture->pixels[place + band] ||
                picture->level_db[place + band] < region->peak_db - MEASURED_DB)
                continue;
            loud.first_row = BT_MIN(loud.first_row, row);
            loud.last_row = BT_MAX(loud.last_row, row);
            loud.low = BT_MIN(loud.low, band);
            loud.high = BT_MAX(loud.high, band);
        }
    }

    const bt_meter *meter = grid->meter;
    bt_event call = identity;
    call.start = bt_grid_start(grid, loud.first_row);
    call.end = bt_grid_start(grid, loud.last_row + 1);
    /* The window smears a line over two bins on each side. */
    double resolution_hz = grid->rate_hz / (2.0 * meter->hop);
    call.low_hz = (float)(meter->low_hz + loud.low * meter->band_width_hz + 2 * resolution_hz);
    call.high_hz =
        (float)(meter->low_hz + (loud.high + 1) * meter->band_width_hz - 2 * resolution_hz);

    call.start_hz = follow_ridge(&loud, picture, meter, -1, &call);
    call.end_hz = follow_ridge(&loud, picture, meter, 1, &call);
    call.peak_hz = find_peak_hz(&loud, picture, meter);
    call.low_hz = (float)BT_MAX(BT_MIN(call.low_hz, call.peak_hz) - resolution_hz / 4, 0);
    call.high_hz =
        (float)BT_MIN(BT_MAX(call.high_hz, call.peak_hz) + resolution_hz / 4, grid->rate_hz / 2.0);
    call.score = region->score;
    return (bt_note){call, region->peak_db};
}

static int64_t length(const bt_event *call) { return call->end - call->start; }

static void swap(bt_note *one, bt_note *other) {
    bt_note kept = *one;
    *one = *other;
    *other = kept;
}

void bt_note_join(bt_note *note, bt_note other) {
    bt_event *call = &note->call, *part = &other.call;
    int64_t overlap = BT_MIN(call->end, part->end) - BT_MAX(call->start, part->start);
    /* Notes further apart than they are long are a call and its echo. */
    if (-overlap > BT_MAX(length(call), length(part))) {
        if (part->start < call->start) swap(note, &other);
        if (other.peak_db > note->peak_db + LOUDER_THAN_AN_ECHO_DB) *note = other;
        return;
    }

    if (other.peak_db > note->peak_db) swap(note, &other);
    bool is_faint = other.peak_db < note->peak_db - FAINTER_DB;
    bool is_harmonic = 2 * overlap > BT_MIN(length(call), length(part));
    if (is_faint && !is_harmonic) return;
    call->low_hz = BT_MIN(call->low_hz, part->low_hz);
    call->high_hz = BT_MAX(call->high_hz, part->high_hz);
    call->score = BT_MAX(call->score, part->score);
    if (is_faint) return;
    if (!is_harmonic && part->start < call->start) call->start_hz = part->start_hz;
    if (!is_harmonic && part->end > call->end) call->end_hz = part->end_hz;
    call->start = BT_MIN(call->start, part->start);
    call->end = BT_MAX(call->end, part->end);
}
