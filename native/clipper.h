/* Decides which pixels of a spectrogram stand out. A pixel must be well above
 *
 * - the median of its frame;
 * - the lowest that its frame gets below it: rain and rustling fall away from the lowest
 *   frequencies, whereas a call has a valley beneath it;
 * - any sound that has lasted in its band for longer than a call, which the floor is slow to learn;
 *
 * and not far below its band's recent peak, which cuts a call loose from its reverberation.
 */
#ifndef BT_CLIPPER_H
#define BT_CLIPPER_H

#include "finder.h"

void bt_clipper_init(bt_clipper *clipper, const bt_detector_config *config, const bt_grid *grid);
void bt_clipper_reset(bt_clipper *clipper);

/* Clips the next few rows, at least one and at most `rows`, and says how many. Heights need room
 * for a vector after them. */
int32_t bt_clipper_run(bt_clipper *clipper, const float *level_db, const float *height_db,
                       int32_t rows);

#endif
