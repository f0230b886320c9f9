#include "meter.h"

/* A window resolves this many bins in each band, at any rate, so that noise flutters alike. It may
 * fall a little short where that halves the transform. */
#define BINS_PER_BAND 2
#define SHORTEST_WINDOW_SHARE 0.9
/* A Hann window spreads a DC offset over the bins below this. */
#define FIRST_BIN_ABOVE_DC 1.5
/* How far the envelope's edges reach, to about 50 dB down. */
#define EDGE_BINS 11

/* Hann frames that overlap by half, and resolve `bin_hz`. */
static bt_meter frame_for(double bin_hz, int32_t rate_hz) {
    double wanted = rate_hz / bin_hz;
    int32_t size =
        bt_power_of_two_from(SHORTEST_WINDOW_SHARE * wanted, BT_MIN_FRAME_SIZE, BT_MAX_FRAME_SIZE);
    int32_t hop = (int32_t)BT_CLAMP(round(wanted / 2), 4, size / 2);
    return (bt_meter){.frame_size = size,
                      .frame_stride = hop,
                      .rows_per_frame = 1,
                      .hop = hop,
                      .row_origin = hop / 2};
}

static bt_status init_filterbank(bt_meter *meter, double low_hz, double high_hz, int32_t bands,
                                 int32_t rate_hz) {
    meter->bands = bands;
    meter->low_hz = low_hz;
    meter->band_width_hz = (high_hz - low_hz) / bands;
    bt_filterbank_config bank = {
        .rate_hz = rate_hz,
        .frame_size = meter->frame_size,
        .hop = meter->hop,
        .bands = bands,
        .low_hz = low_hz,
        .high_hz = high_hz,
        .shape = BT_BANDS_EVEN,
        .padding = meter->frame_size - 2 * meter->hop,
    };
    return bt_filterbank_create(&bank, &meter->filterbank);
}

static bt_status init_energy(bt_meter *meter, const bt_detector_config *config, int32_t rate_hz) {
    double width_hz = config->high_hz - config->low_hz;
    double resolution_hz = BT_CLAMP(config->resolution_hz, width_hz / BT_MAX_BANDS, width_hz);
    double bin_hz = resolution_hz / BINS_PER_BAND;
    /* A band that starts just above 0 Hz needs finer bins, to be told from a DC offset. */
    if (config->low_hz > 0)
        bin_hz = BT_CLAMP(config->low_hz / FIRST_BIN_ABOVE_DC, bin_hz / 8, bin_hz);
    *meter = frame_for(bin_hz, rate_hz);

    double above_dc_hz =
        fmin(FIRST_BIN_ABOVE_DC * rate_hz / (2 * meter->hop), config->high_hz * 0.9);
    double low_hz = fmax(config->low_hz, above_dc_hz);
    int32_t bands = (int32_t)BT_MAX(1, lround((config->high_hz - low_hz) / resolution_hz));
    return init_filterbank(meter, low_hz, config->high_hz, bands, rate_hz);
}

/* Each band is one bin. They start an octave low, to see whether a sound comes up from below. */
static bt_status init_region(bt_meter *meter, const bt_detector_config *config, int32_t rate_hz) {
    double low_hz = config->low_hz / 2, width_hz = config->high_hz - low_hz;
    *meter = frame_for(BT_CLAMP(config->resolution_hz, 2 * width_hz / BT_MAX_BANDS, width_hz / 8),
                       rate_hz);
    double bin_hz = (double)rate_hz / meter->frame_size;
    int32_t last_bin =
        (int32_t)BT_CLAMP(round(config->high_hz / bin_hz), 1, meter->frame_size / 2 - 1);
    int32_t first_bin = (int32_t)BT_CLAMP(round(low_hz / bin_hz), 1, last_bin);
    return init_filterbank(meter, (first_bin - 0.5) * bin_hz, (last_bin + 0.5) * bin_hz,
                           last_bin - first_bin + 1, rate_hz);
}

static bt_status init_click(bt_meter *meter, const bt_detector_config *config, int32_t rate_hz) {
    bt_teager *teager;
    bt_status status =
        bt_teager_create(&(bt_teager_config){rate_hz, config->low_hz, config->high_hz}, &teager);
    if (status) return status;
    bt_teager_layout layout = bt_teager_layout_of(teager);
    *meter = (bt_meter){
        .teager = teager,
        .bands = layout.lags,
        .low_hz = config->low_hz,
        .frame_size = layout.stride + 2 * layout.margin,
        .frame_stride = layout.stride,
        .frame_origin = -layout.margin,
        .rows_per_frame = layout.stride / layout.hop,
        .hop = layout.hop,
    };
    return BT_OK;
}

static bt_status init_hilbert(bt_meter *meter, const bt_detector_config *config, int32_t rate_hz) {
    /* The lower edge must end above 0 Hz, where wind is loud, and neither may reach the middle. */
    double width_hz = config->high_hz - config->low_hz;
    double edge_hz =
        config->low_hz > 0 ? BT_CLAMP(config->low_hz, width_hz / 200, width_hz / 2) : width_hz / 20;
    int32_t size =
        bt_power_of_two_from(EDGE_BINS * rate_hz / edge_hz, BT_MIN_FRAME_SIZE, BT_MAX_FRAME_SIZE);
    int32_t hop = bt_power_of_two_from(config->smoothing_s * rate_hz / 3, 2, size / 4);
    *meter = (bt_meter){
        .bands = 1,
        .low_hz = config->low_hz,
        .band_width_hz = width_hz,
        .frame_size = size,
        .frame_stride = size / 4 * 3,
        .frame_origin = -size / 8,
        .rows_per_frame = size / 4 * 3 / hop,
        .hop = hop,
    };
    bt_envelope_config envelope = {rate_hz, size, hop, config->low_hz, config->high_hz};
    return bt_envelope_create(&envelope, &meter->envelope);
}

bt_status bt_meter_init(bt_meter *meter, const bt_detector_config *config, int32_t rate_hz) {
    if (!bt_is_band(config->low_hz, config->high_hz, rate_hz)) return BT_BAD_ARGUMENT;
    bool has_resolution = config->resolution_hz > 0;
    switch (config->kind) {
    case BT_ENERGY: return has_resolution ? init_energy(meter, config, rate_hz) : BT_BAD_ARGUMENT;
    case BT_REGION: return has_resolution ? init_region(meter, config, rate_hz) : BT_BAD_ARGUMENT;
    case BT_HILBERT: return init_hilbert(meter, config, rate_hz);
    case BT_CLICK: return init_click(meter, config, rate_hz);
    }
    return BT_BAD_ARGUMENT;
}

bool bt_meter_reserve(bt_meter *meter, size_t frames) {
    if (!meter->teager) return true;
    meter->peak_offsets = calloc(frames * meter->rows_per_frame * meter->bands, sizeof(int32_t));
    return meter->peak_offsets;
}

void bt_meter_release(bt_meter *meter) {
    bt_filterbank_destroy(meter->filterbank);
    bt_envelope_destroy(meter->envelope);
    bt_teager_destroy(meter->teager);
    free(meter->peak_offsets);
}

int64_t bt_meter_frames_within(const bt_meter *meter, int64_t position) {
    int64_t spare = position - bt_meter_frame_end(meter, 0);
    return spare < 0 ? 0 : spare / meter->frame_stride + 1;
}

int64_t bt_meter_rows_within(const bt_meter *meter, int64_t length) {
    return meter->filterbank ? bt_meter_frames_within(meter, length) : length / meter->hop;
}

void bt_meter_run(bt_meter *meter, const bt_tape *tape, int64_t first_frame, int32_t frames,
                  float *power) {
    const float *samples =
        bt_tape_at(tape, meter->frame_origin + first_frame * meter->frame_stride);
    if (meter->envelope)
        bt_envelope_run(meter->envelope, samples, frames, power);
    else if (meter->teager)
        bt_teager_run(meter->teager, samples, frames, power, meter->peak_offsets);
    else
        bt_filterbank_run(meter->filterbank, samples, frames, power);
}
