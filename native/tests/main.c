/* Usage: tests ROUNDS [LITERT_LIBRARY TONE_MODEL] */
#include "check.h"

static bt_model *load_model(const char *runtime_path, const char *model_path) {
    static _Alignas(16) char bytes[1 << 16];
    FILE *file = fopen(model_path, "rb");
    CHECK(file);
    size_t size = fread(bytes, 1, sizeof bytes, file);
    CHECK(feof(file) && !fclose(file));

    bt_model *model;
    CHECK(bt_model_create("no-such-library", bytes, size, &model) == BT_NO_RUNTIME && !model);
    CHECK(bt_model_create(runtime_path, bytes, size / 2, &model) == BT_BAD_MODEL && !model);
    CHECK(bt_model_create(runtime_path, bytes, size, &model) == BT_OK);
    return model;
}

int main(int count, char **arguments) {
    CHECK(count == 2 || count == 4);
    bt_model *model = count == 4 ? load_model(arguments[2], arguments[3]) : NULL;
    test_stages();
    test_hmm(atoi(arguments[1]));
    test_listener(model, atoi(arguments[1]));
    bt_model_destroy(model);
    printf("passed with %s\n", bt_instruction_set());
    return 0;
}
