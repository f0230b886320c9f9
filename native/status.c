#include "bittern.h"

const char *bt_status_text(bt_status status) {
    switch (status) {
    case BT_OK: return "no error";
    case BT_BAD_ARGUMENT: return "a setting is out of range";
    case BT_NO_MEMORY: return "there is not enough memory";
    case BT_NO_RUNTIME: return "LiteRT's library could not be loaded";
    case BT_BAD_MODEL: return "LiteRT could not read the model";
    case BT_UNSUPPORTED_MODEL:
        return "it needs one input and one output, each int8, uint8 or float";
    case BT_INFERENCE_FAILED: return "LiteRT could not run the model";
    }
    return "unknown status";
}
