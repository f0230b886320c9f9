/* The part of LiteRT's C interface that the core calls. Its wheel ships no headers, so these
 * declarations follow litert/c/ for the versions that pyproject.toml allows. */
#ifndef BT_LITERT_H
#define BT_LITERT_H

#include "bittern.h"

enum {
    LITERT_ACCELERATOR_CPU = 1,
    LITERT_ANY_INT = 2,
    LITERT_ELEMENT_FLOAT32 = 1,
    LITERT_ELEMENT_UINT8 = 3,
    LITERT_ELEMENT_INT8 = 9,
    LITERT_LOCK_READ = 0,
    LITERT_LOCK_WRITE = 1,
    LITERT_MAX_RANK = 8,
    LITERT_OPTION_ACCELERATORS = 24,
    LITERT_OPTION_LOG_SEVERITY = 25,
    LITERT_SEVERITY_SILENT = 4
};

typedef void *litert_handle;

typedef struct {
    int tag;
    struct {
        int type;
        int64_t integer;
    } value;
} litert_option;

typedef struct {
    int element_type;
    struct {
        unsigned rank : 7;
        bool has_strides : 1;
        int32_t dimensions[LITERT_MAX_RANK];
        uint32_t strides[LITERT_MAX_RANK];
    } layout;
} litert_tensor_type;

typedef struct {
    float scale;
    int64_t zero_point;
} litert_quantization;

/* Each is exported with the prefix LiteRt. An int result is a status, and 0 is success. */
// clang-format off
#define LITERT_FUNCTIONS(X) \
    X(int, CreateEnvironment, int count, const litert_option *, litert_handle *environment) \
    X(int, CreateModelFromBuffer, litert_handle environment, const void *, size_t, \
      litert_handle *model) \
    X(int, GetModelMetadata, litert_handle model, const char *key, const void **, size_t *) \
    X(int, GetModelSignature, litert_handle model, size_t index, litert_handle *signature) \
    X(int, GetNumSignatureInputs, litert_handle signature, size_t *) \
    X(int, GetNumSignatureOutputs, litert_handle signature, size_t *) \
    X(int, GetSignatureInputTensorByIndex, litert_handle signature, size_t, litert_handle *) \
    X(int, GetSignatureOutputTensorByIndex, litert_handle signature, size_t, litert_handle *) \
    X(int, GetRankedTensorType, litert_handle tensor, litert_tensor_type *) \
    X(int, GetPerTensorQuantization, litert_handle tensor, litert_quantization *) \
    X(int, CreateOptions, litert_handle *options) \
    X(int, SetOptionsHardwareAccelerators, litert_handle options, int accelerators) \
    X(int, CreateCompiledModel, litert_handle environment, litert_handle model, \
      litert_handle options, litert_handle *compiled) \
    X(int, GetCompiledModelInputBufferRequirements, litert_handle compiled, size_t signature, \
      size_t index, litert_handle *requirements) \
    X(int, GetCompiledModelOutputBufferRequirements, litert_handle compiled, size_t signature, \
      size_t index, litert_handle *requirements) \
    X(int, CreateManagedTensorBufferFromRequirements, litert_handle environment, \
      const litert_tensor_type *, litert_handle requirements, litert_handle *buffer) \
    X(int, LockTensorBuffer, litert_handle buffer, void **memory, int mode) \
    X(int, UnlockTensorBuffer, litert_handle buffer) \
    X(int, RunCompiledModel, litert_handle compiled, size_t signature, size_t input_count, \
      litert_handle *inputs, size_t output_count, litert_handle *outputs) \
    X(void, DestroyTensorBuffer, litert_handle) \
    X(void, DestroyCompiledModel, litert_handle) \
    X(void, DestroyOptions, litert_handle) \
    X(void, DestroyModel, litert_handle) \
    X(void, DestroyEnvironment, litert_handle)
// clang-format on

typedef struct {
#define LITERT_MEMBER(result, name, ...) result (*name)(__VA_ARGS__);
    LITERT_FUNCTIONS(LITERT_MEMBER)
#undef LITERT_MEMBER
} litert_api;

#endif
