/* A back end in a shared library. It takes over ReLU(MatMul(x, w)) with a kernel of its own, has a
 * pass that makes more graphs match, and keeps the result of its tuning in saved models. */
#include <kerf/backend.h>
#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "dense_relu.h"

/* The ops and the variables of the pattern, from left to right. */
enum { RELU, MATMUL };
enum { X, W };

static kerf_attr attr_of(const kerf_op* op, const char* name) {
  kerf_attr attr = {.struct_size = sizeof attr};
  kerf_op_find_attr(op, name, &attr);
  return attr;
}

static kerf_op_info info_of(const kerf_op* op) {
  kerf_op_info info = {.struct_size = sizeof info};
  kerf_op_get_info(op, &info);
  return info;
}

/* ---- The pattern ------------------------------------------------------- */

static const char* declines(void* context, const kerf_subgraph* match) {
  const kerf_logical_tensor* inputs = match->inputs;
  (void)context;
  if (inputs[X].data_type != KERF_TYPE_F32 || inputs[W].data_type != KERF_TYPE_F32 ||
      match->outputs[0].data_type != KERF_TYPE_F32) {
    return "it computes only in f32";
  }
  if (inputs[X].rank < 1 || inputs[W].rank != 2) return "the weights must be one matrix";
  if (attr_of(match->ops[MATMUL], "transpose_a").integer) return "the rows must not be transposed";
  return NULL;
}

/* ---- The kernel -------------------------------------------------------- */

typedef struct compiled {
  kerf_kernel kernel;
  dense_relu layer;
  char name[64];
  char format[64];
} compiled;

static kerf_status pack(void* state, const kerf_kernel_call* call, const char** message) {
  (void)message;
  dense_relu_pack(&((compiled*)state)->layer, call->inputs[W], call->packed);
  return KERF_SUCCESS;
}

static kerf_status run(void* state, const kerf_kernel_call* call, const char** message) {
  const dense_relu* layer = &((compiled*)state)->layer;
  (void)message;
  if (call->packed == NULL) dense_relu_pack(layer, call->inputs[W], call->workspace);
  dense_relu_run(layer, call->inputs[X], call->packed != NULL ? call->packed : call->workspace,
                 call->outputs[0]);
  return KERF_SUCCESS;
}

static kerf_status save(void* state, kerf_write_function write, void* sink, const char** message) {
  const unsigned char width = (unsigned char)((compiled*)state)->layer.width;
  (void)message;
  return write(sink, &width, sizeof width);
}

static dense_relu layer_of(const kerf_subgraph* match) {
  const kerf_logical_tensor* x = &match->inputs[X];
  const int transposed = attr_of(match->ops[MATMUL], "transpose_b").integer != 0;
  dense_relu layer = {1, (size_t)x->dims[x->rank - 1],
                      (size_t)match->inputs[W].dims[transposed ? 0 : 1], transposed, 0};
  for (int axis = 0; axis < x->rank - 1; ++axis) layer.rows *= (size_t)x->dims[axis];
  return layer;
}

static kerf_status compile(void* context, const kerf_subgraph* match, const kerf_kernel** kernel,
                           const char** message) {
  dense_relu layer = layer_of(match);
  (void)context;
  (void)message;
  if (match->saved_bytes == 1) layer.width = *(const unsigned char*)match->saved;
  const int restored = dense_relu_has_width(layer.width);
  if (!restored && !dense_relu_tune(&layer)) return KERF_OUT_OF_MEMORY;

  compiled* made = malloc(sizeof *made);
  if (made == NULL) return KERF_OUT_OF_MEMORY;
  made->layer = layer;
  snprintf(made->name, sizeof made->name, "dense_relu, %s to width %zu",
           restored ? "restored" : "tuned", layer.width);
  snprintf(made->format, sizeof made->format, "width %zu, transposed %d", layer.width,
           layer.transposed);
  made->kernel =
      (kerf_kernel){.struct_size = sizeof(kerf_kernel),
                    .state = made,
                    .run = run,
                    .destroy = free,
                    .name = made->name,
                    .flops = 2.0 * (double)layer.rows * (double)layer.depth * (double)layer.columns,
                    .save = save};
  /* Constant weights are packed once, and others on every run. */
  const size_t bytes = dense_relu_packed_bytes(&layer);
  if (match->inputs[W].property == KERF_PROPERTY_CONSTANT && bytes != 0) {
    made->kernel.pack = pack;
    made->kernel.packed_bytes = bytes;
    made->kernel.packed_format = made->format;
  } else {
    made->kernel.workspace_bytes = bytes;
  }
  *kernel = &made->kernel;
  return KERF_SUCCESS;
}

/* ---- The pass ---------------------------------------------------------- */

static int clamps_like_relu(const kerf_op* op) {
  kerf_logical_tensor source;
  return strcmp(info_of(op).kind, "Clamp") == 0 && attr_of(op, "min").real == 0 &&
         attr_of(op, "max").real == INFINITY && kerf_op_get_input(op, 0, &source) == KERF_SUCCESS &&
         source.data_type == KERF_TYPE_F32;
}

static kerf_status replace_by_relu(const kerf_op* clamp, kerf_rewrite* rewrite) {
  const kerf_op_info info = info_of(clamp);
  kerf_logical_tensor source;
  kerf_logical_tensor result;
  kerf_op* relu = NULL;
  kerf_op_get_input(clamp, 0, &source);
  kerf_op_get_output(clamp, 0, &result);
  kerf_status status = kerf_op_create(&relu, info.id, "ReLU", info.name);
  if (status == KERF_SUCCESS) status = kerf_op_add_input(relu, &source);
  if (status == KERF_SUCCESS) status = kerf_op_add_output(relu, &result);
  if (status == KERF_SUCCESS) status = kerf_rewrite_remove_op(rewrite, info.id);
  if (status == KERF_SUCCESS) status = kerf_rewrite_add_op(rewrite, relu);
  kerf_op_destroy(relu);
  return status;
}

static kerf_status clamp_to_relu(void* context, const char* name, const kerf_subgraph* graph,
                                 kerf_rewrite* rewrite, const char** message) {
  kerf_status status = KERF_SUCCESS;
  (void)context;
  (void)name;
  for (size_t i = 0; i < graph->op_count && status == KERF_SUCCESS; ++i) {
    if (clamps_like_relu(graph->ops[i])) status = replace_by_relu(graph->ops[i], rewrite);
  }
  *message = kerf_last_error();
  return status;
}

/* ---- The entry point --------------------------------------------------- */

static const kerf_pattern pattern = {.struct_size = sizeof pattern,
                                     .name = "dense_relu",
                                     .text = "ReLU(MatMul(x, w))",
                                     .declines = declines};
static const kerf_pattern* const patterns[] = {&pattern};

static const kerf_pass pass = {.struct_size = sizeof pass,
                               .name = "clamp_to_relu",
                               .description = "Spells a clamp between 0 and infinity as a ReLU.",
                               .stage = KERF_STAGE_ORIGINAL,
                               .run = clamp_to_relu};
static const kerf_pass* const passes[] = {&pass};

static const kerf_backend_def backend = {.struct_size = sizeof backend,
                                         .interface_version = KERF_BACKEND_INTERFACE_VERSION,
                                         .engine_kinds = KERF_ENGINE_BIT(KERF_ENGINE_CPU),
                                         .name = "example",
                                         .version = "1",
                                         .compile = compile,
                                         .pattern_count = 1,
                                         .patterns = patterns,
                                         .pass_count = 1,
                                         .passes = passes};

kerf_status kerf_backend_entry(uint32_t interface_version, const char* settings,
                               const kerf_backend_def** def, const char** message) {
  (void)interface_version;
  if (settings[0] != '\0') {
    *message = "it takes no settings";
    return KERF_INVALID_ARGUMENT;
  }
  *def = &backend;
  return KERF_SUCCESS;
}
