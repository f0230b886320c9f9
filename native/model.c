/* Quantizing, int8 inference through LiteRT, and pooling the logits into scores. */
#include <dlfcn.h>

#include "kernels/kernels.h"
#include "litert.h"

#define MOST_ELEMENTS (1 << 24)

typedef struct {
    litert_handle buffer;
    litert_quantization quantization;
    size_t elements, last_dimension;
} tensor;

struct bt_model {
    const bt_kernels *kernels;
    void *library;
    litert_api litert;
    void *flatbuffer;
    litert_handle environment, graph, options, compiled;
    tensor input, output;
    double odds[256]; /* of each int8 logit, from -128 */
};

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
    if (litert->GetRankedTensorType(handle, &type) || type.element_type != LITERT_ELEMENT_INT8 ||
        !bt_within(type.layout.rank, 1, LITERT_MAX_RANK) ||
        litert->GetPerTensorQuantization(handle, &bound->quantization) ||
        !bt_within(bound->quantization.scale, 1e-12, 1e12) ||
        !bt_within((double)bound->quantization.zero_point, INT8_MIN, INT8_MAX))
        return BT_UNSUPPORTED_MODEL;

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

static bt_status compile(bt_model *model, size_t size) {
    const litert_api *litert = &model->litert;
    litert_handle signature, input, output, input_needs, output_needs;
    size_t inputs, outputs;
    if (litert->CreateModelFromBuffer(model->environment, model->flatbuffer, size, &model->graph) ||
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
    if (!runtime_path || !flatbuffer || !size) return BT_BAD_ARGUMENT;
    bt_model *model = calloc(1, sizeof *model);
    if (!model) return BT_NO_MEMORY;
    model->kernels = bt_kernels_best();
    model->flatbuffer = bt_allocate_aligned(size);
    bt_status status = model->flatbuffer ? load_runtime(model, runtime_path) : BT_NO_MEMORY;
    if (!status) {
        memcpy(model->flatbuffer, flatbuffer, size);
        status = compile(model, size);
    }
    if (status) {
        bt_model_destroy(model);
        return status;
    }

    litert_quantization logits = model->output.quantization;
    for (int value = INT8_MIN; value <= INT8_MAX; value++) {
        double logit = (double)(value - logits.zero_point) * logits.scale;
        model->odds[value - INT8_MIN] = exp(fmin(logit, 100));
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
    free(model->flatbuffer);
    free(model);
}

size_t bt_model_feature_count(const bt_model *model) { return model->input.elements; }
size_t bt_model_label_count(const bt_model *model) { return model->output.last_dimension; }

bt_status bt_model_metadata(const bt_model *model, const char *key, const void **bytes,
                            size_t *size) {
    return model->litert.GetModelMetadata(model->graph, key, bytes, size) ? BT_BAD_MODEL : BT_OK;
}

bt_status bt_model_run(bt_model *model, const float *features, float *scores) {
    const litert_api *litert = &model->litert;
    tensor *input = &model->input, *output = &model->output;
    void *memory;
    if (litert->LockTensorBuffer(input->buffer, &memory, LITERT_LOCK_WRITE))
        return BT_INFERENCE_FAILED;
    model->kernels->quantize(features, input->elements, input->quantization.scale,
                             (int32_t)input->quantization.zero_point, memory);
    if (litert->UnlockTensorBuffer(input->buffer) ||
        litert->RunCompiledModel(model->compiled, 0, 1, &input->buffer, 1, &output->buffer) ||
        litert->LockTensorBuffer(output->buffer, &memory, LITERT_LOCK_READ))
        return BT_INFERENCE_FAILED;

    const int8_t *logits = memory;
    size_t labels = output->last_dimension, steps = output->elements / labels;
    for (size_t label = 0; label < labels; label++) {
        double odds = 0;
        for (size_t step = 0; step < steps; step++)
            odds += model->odds[logits[step * labels + label] - INT8_MIN];
        scores[label] = (float)(odds / (odds + (double)steps));
    }
    return litert->UnlockTensorBuffer(output->buffer) ? BT_INFERENCE_FAILED : BT_OK;
}
