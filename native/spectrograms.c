/* The spectrograms that BirdNET computes inside its graph, where they take most of its time. */
#include "kernels/kernels.h"

#define LEAST_RANGE 1e-6f
#define DB_PER_DOUBLING 3.01029996f

typedef struct {
    bt_filterbank *bank;
    float exponent;
    float of_a_constant[BT_MAX_BANDS];
} plane;

struct bt_spectrograms {
    const bt_kernels *kernels;
    int32_t samples, frames, bands, plane_count;
    plane planes[BT_MAX_PLANES];
    float *values; /* of one plane: [frames][bands] */
};

static bool fits(const bt_spectrograms *made, const bt_plane_config *config) {
    return config->window && config->weights && config->of_a_constant &&
           bt_within(config->exponent, 0.01, 2) && bt_is_frame_size(config->frame_size) &&
           bt_within(config->hop, 1, BT_MAX_FRAME_SIZE) &&
           (int64_t)(made->frames - 1) * config->hop + config->frame_size <= made->samples;
}

bt_status bt_spectrograms_create(const bt_spectrograms_config *config, bt_spectrograms **created) {
    *created = NULL;
    if (!config->planes || !bt_within(config->plane_count, 1, BT_MAX_PLANES) ||
        !bt_within(config->frames, 1, BT_MAX_WINDOW_FRAMES) ||
        !bt_within(config->bands, 1, BT_MAX_BANDS))
        return BT_BAD_ARGUMENT;
    bt_spectrograms *made = calloc(1, sizeof *made);
    if (!made) return BT_NO_MEMORY;
    made->kernels = bt_kernels_best();
    made->samples = config->samples;
    made->frames = config->frames;
    made->bands = config->bands;
    made->plane_count = config->plane_count;
    made->values = bt_allocate_aligned((size_t)config->frames * config->bands * sizeof(float));

    bt_status status = made->values ? BT_OK : BT_NO_MEMORY;
    for (int32_t i = 0; i < config->plane_count && !status; i++) {
        const bt_plane_config *wanted = &config->planes[i];
        plane *plane = &made->planes[i];
        status = fits(made, wanted) ? bt_filterbank_create_real(wanted, made->bands, &plane->bank)
                                    : BT_BAD_ARGUMENT;
        if (status) break;
        plane->exponent = wanted->exponent;
        memcpy(plane->of_a_constant, wanted->of_a_constant, made->bands * sizeof(float));
    }
    if (status)
        bt_spectrograms_destroy(made);
    else
        *created = made;
    return status;
}

void bt_spectrograms_destroy(bt_spectrograms *spectrograms) {
    if (!spectrograms) return;
    for (int32_t i = 0; i < spectrograms->plane_count; i++)
        bt_filterbank_destroy(spectrograms->planes[i].bank);
    free(spectrograms->values);
    free(spectrograms);
}

bool bt_spectrograms_fit(const bt_spectrograms *spectrograms, size_t samples, size_t features) {
    return samples == (size_t)spectrograms->samples && features == (size_t)spectrograms->frames *
                                                                       spectrograms->bands *
                                                                       spectrograms->plane_count;
}

/* The bands are linear in the samples, so the samples' scaling is applied to the bands instead.
 * That spares a pass, and keeps the transform's rounding out of a window's padding. */
void bt_spectrograms_run(bt_spectrograms *spectrograms, const float *samples, float *features) {
    const size_t frames = spectrograms->frames, bands = spectrograms->bands;
    const size_t planes = spectrograms->plane_count;
    float *restrict values = spectrograms->values;
    float least, greatest;
    spectrograms->kernels->extremes(samples, spectrograms->samples, &least, &greatest);
    const float gain = 2 / (greatest - least + LEAST_RANGE), shift = -least * gain - 1;

    for (size_t place = 0; place < planes; place++) {
        const plane *plane = &spectrograms->planes[place];
        bt_filterbank_run(plane->bank, samples, frames, values);
        for (float *row = values; row < values + frames * bands; row += bands)
            for (size_t band = 0; band < bands; band++) {
                float value = row[band] * gain + plane->of_a_constant[band] * shift;
                row[band] = value * value;
            }
        spectrograms->kernels->decibels(values, frames * bands, values);
        spectrograms->kernels->powers_of_two(values, frames * bands,
                                             plane->exponent / DB_PER_DOUBLING);
        for (size_t band = 0; band < bands; band++) {
            float *row = features + (bands - 1 - band) * frames * planes + place;
            for (size_t frame = 0; frame < frames; frame++)
                row[frame * planes] = values[frame * bands + band];
        }
    }
}
