/* Quantizing, inference through LiteRT, and pooling the outputs into scores. */
#include <dlfcn.h>

#include "kernels/kernels.h"
#include "litert.h"

#define MOST_ELEMENTS (1 << 24)

typedef struct {
    litert_handle buffer;
    bool is_float;
    uint8_t sign_bit; /* flipping it makes a uint8 an int8, whose zero point is the one below */
    litert_quantization quantization;
    size_t elements, last_dimension;
} tensor;

struct bt_model {
    const bt_kernels *kernels;
    void *library;
    litert_api litert;
    litert_handle environment, graph, options, compiled;
    tensor input, output;
    double values[256], odds[256]; /* of each byte of a quantized output */
};

static double to_odds(double logit) { return exp(BT_MIN(100, logit)); }

static bt_status load_runtime(bt_model *model, const char *path) {
    /* The library keeps process-wide state, so it is never unmapped. */
    model->library = dlopen(path, RTLD_LAZY | RTLD_NODELETE);
    if (!model->library) return BT_NO_RUNTIME;
#define LOAD(result, name, ...)                                                                    \
    if (!(*(void **)&model->litert.name = dlsym(model->library, "LiteRt" #name)))                  \
        return BT_NO_RUNTIME;
    LITERT_FUNCTIONS(LOAD)
#undef LOAD

    const litert_option options[] = {
        {LITERT_OPTION_LOG_SEVERITY, {LITERT_ANY_INT, LITERT_SEVERITY_SILENT}},
        /* Otherwise it maps the GPU libraries, which cost memory and start-up time. */
        {LITERT_OPTION_ACCELERATORS, {LITERT_ANY_INT, LITERT_ACCELERATOR_CPU}},
    };
    return model->litert.CreateEnvironment(2, options, &model->environment) ? BT_NO_RUNTIME : BT_OK;
}

static bt_status bind_tensor(bt_model *model, litert_handle handle, litert_handle requirements,
                             tensor *bound) {
    const litert_api *litert = &model->litert;
    litert_tensor_type type;
    if (litert->GetRankedTensorType(handle, &type) ||
        !bt_within(type.layout.rank, 1, LITERT_MAX_RANK))
        return BT_UNSUPPORTED_MODEL;
    bound->is_float = type.element_type == LITERT_ELEMENT_FLOAT32;
    bound->sign_bit = type.element_type == LITERT_ELEMENT_UINT8 ? 0x80 : 0;
    if (!bound->is_float) {
        if ((type.element_type != LITERT_ELEMENT_INT8 && !bound->sign_bit) ||
            litert->GetPerTensorQuantization(handle, &bound->quantization) ||
            !bt_within(bound->quantization.scale, 1e-12, 1e12) ||
            !bt_within((double)bound->quantization.zero_point - bound->sign_bit, INT8_MIN,
                       INT8_MAX))
            return BT_UNSUPPORTED_MODEL;
        bound->quantization.zero_point -= bound->sign_bit;
    }

    bound->elements = 1;
    for (unsigned axis = 0; axis < type.layout.rank; axis++) {
        int32_t dimension = type.layout.dimensions[axis];
        if (dimension < 1 || bound->elements * dimension > MOST_ELEMENTS)
            return BT_UNSUPPORTED_MODEL;
        bound->last_dimension = dimension;
        bound->elements *= dimension;
    }
    return litert->CreateManagedTensorBufferFromRequirements(model->environment, &type,
                                                             requirements, &bound->buffer)
               ? BT_BAD_MODEL
               : BT_OK;
}

static bt_status compile(bt_model *model, const void *flatbuffer, size_t size) {
    const litert_api *litert = &model->litert;
    litert_handle signature, input, output, input_needs, output_needs;
    size_t inputs, outputs;
    if (litert->CreateModelFromBuffer(model->environment, flatbuffer, size, &model->graph) ||
        litert->GetModelSignature(model->graph, 0, &signature) ||
        litert->GetNumSignatureInputs(signature, &inputs) ||
        litert->GetNumSignatureOutputs(signature, &outputs))
        return BT_BAD_MODEL;
    if (inputs != 1 || outputs != 1) return BT_UNSUPPORTED_MODEL;

    if (litert->CreateOptions(&model->options) ||
        litert->SetOptionsHardwareAccelerators(model->options, LITERT_ACCELERATOR_CPU) ||
        litert->CreateCompiledModel(model->environment, model->graph, model->options,
                                    &model->compiled) ||
        litert->GetSignatureInputTensorByIndex(signature, 0, &input) ||
        litert->GetSignatureOutputTensorByIndex(signature, 0, &output) ||
        litert->GetCompiledModelInputBufferRequirements(model->compiled, 0, 0, &input_needs) ||
        litert->GetCompiledModelOutputBufferRequirements(model->compiled, 0, 0, &output_needs))
        return BT_BAD_MODEL;

    bt_status status = bind_tensor(model, input, input_needs, &model->input);
    return status ? status : bind_tensor(model, output, output_needs, &model->output);
}

bt_status bt_model_create(const char *runtime_path, const void *flatbuffer, size_t size,
                          bt_model **created) {
    *created = NULL;
    if (!runtime_path || !flatbuffer || (uintptr_t)flatbuffer % 16 || !size) return BT_BAD_ARGUMENT;
    bt_model *model = calloc(1, sizeof *model);
    if (!model) return BT_NO_MEMORY;
    model->kernels = bt_kernels_best();
    bt_status status = load_runtime(model, runtime_path);
    if (!status) status = compile(model, flatbuffer, size);
    if (status) {
        bt_model_destroy(model);
        return status;
    }

    const tensor *output = &model->output;
    for (int value = INT8_MIN; value <= INT8_MAX; value++) {
        uint8_t byte = (uint8_t)value ^ output->sign_bit;
        model->values[byte] =
            (double)(value - output->quantization.zero_point) * output->quantization.scale;
        model->odds[byte] = to_odds(model->values[byte]);
    }
    *created = model;
    return BT_OK;
}

void bt_model_destroy(bt_model *model) {
    if (!model) return;
    const litert_api *litert = &model->litert;
    if (model->input.buffer) litert->DestroyTensorBuffer(model->input.buffer);
    if (model->output.buffer) litert->DestroyTensorBuffer(model->output.buffer);
    if (model->compiled) litert->DestroyCompiledModel(model->compiled);
    if (model->options) litert->DestroyOptions(model->options);
    if (model->graph) litert->DestroyModel(model->graph);
    if (model->environment) litert->DestroyEnvironment(model->environment);
    if (model->library) dlclose(model->library);
    free(model);
}

size_t bt_model_feature_count(const bt_model *model) { return model->input.elements; }
size_t bt_model_label_count(const bt_model *model) { return model->output.last_dimension; }

bt_status bt_model_metadata(const bt_model *model, const char *key, const void **bytes,
                            size_t *size) {
    return model->litert.GetModelMetadata(model->graph, key, bytes, size) ? BT_BAD_MODEL : BT_OK;
}

static void fill_input(const bt_model *model, const float *features, void *memory) {
    const tensor *input = &model->input;
    if (input->is_float) {
        memcpy(memory, features, input->elements * sizeof *features);
        return;
    }
    model->kernels->quantize(features, input->elements, input->quantization.scale,
                             (int32_t)input->quantization.zero_point, memory);
    if (input->sign_bit)
        for (uint8_t *byte = memory, *end = byte + input->elements; byte < end; byte++)
            *byte ^= 0x80;
}

static void pool_output(const bt_model *model, const void *memory, bt_output_kind kind,
                        float *scores) {
    const float *floats = model->output.is_float ? memory : NULL;
    const uint8_t *bytes = memory;
    size_t labels = model->output.last_dimension, elements = model->output.elements;
    for (size_t label = 0; label < labels; label++) {
        double odds = 0, greatest = -INFINITY;
        for (size_t i = label; i < elements; i += labels) {
            if (kind == BT_LOGITS)
                odds += floats ? to_odds(floats[i]) : model->odds[bytes[i]];
            else
                greatest = fmax(greatest, floats ? floats[i] : model->values[bytes[i]]);
        }
        double steps = (double)(elements / labels);
        scores[label] = (float)(kind == BT_LOGITS ? odds / (odds + steps) : greatest);
    }
}

bt_status bt_model_run(bt_model *model, const float *features, bt_output_kind kind, float *scores) {
    const litert_api *litert = &model->litert;
    litert_handle *input = &model->input.buffer, *output = &model->output.buffer;
    void *memory;
    if (litert->LockTensorBuffer(*input, &memory, LITERT_LOCK_WRITE)) return BT_INFERENCE_FAILED;
    fill_input(model, features, memory);
    if (litert->UnlockTensorBuffer(*input) ||
        litert->RunCompiledModel(model->compiled, 0, 1, input, 1, output) ||
        litert->LockTensorBuffer(*output, &memory, LITERT_LOCK_READ))
        return BT_INFERENCE_FAILED;
    pool_output(model, memory, kind, scores);
    return litert->UnlockTensorBuffer(*output) ? BT_INFERENCE_FAILED : BT_OK;
}
