/* The caller's functions for ops that no back end takes. Part of <kerf/kerf.h>. */
#ifndef KERF_C_CALLBACKS_H
#define KERF_C_CALLBACKS_H

#include <kerf/c/engine.h>
#include <kerf/c/size.h>

#ifdef __cplusplus
extern "C" {
#endif

/* One op that no back end takes. Every pointer is valid until the callback returns. */
typedef struct kerf_op_call {
  size_t struct_size;
  uint64_t op_id;
  const char* op_kind;
  const char* op_name; /* "" if it has none */
  /* One for each port of the op. Each is strided, with type, dims and strides filled in. */
  size_t input_count;
  const kerf_logical_tensor* inputs;
  size_t output_count;
  const kerf_logical_tensor* outputs; /* in `infer`, as far as the graph describes them */
  size_t symbol_count;                /* of those that have a value by now */
  const kerf_symbol_value* symbols;
  /* The rest is NULL in `infer`. The data is in the memory of the stream's engine, but for a host
   * scalar. On a GPU the inputs may still be being written: queue the op's work on the stream. */
  const void* const* input_data;
  void* const* output_data;
  kerf_stream* stream;
  void* run_context;   /* from kerf_run_options */
  size_t engine_index; /* of the stream's engine among the executable's; also in `infer` */
} kerf_op_call;

/* Both functions are called on the thread that plans or runs, and may call Kerf. A status other
 * than KERF_SUCCESS ends that call with the same status. `*message` may then be set to a reason,
 * which stays valid until the thread has left Kerf. */
typedef struct kerf_op_callbacks {
  size_t struct_size;
  void* context; /* outlives the executable */
  kerf_status (*run)(void* context, const kerf_op_call* call, const char** message);
  /* Optional. Called for each new plan, if the graph does not tell the type and dims of all the
   * op's outputs. It completes `outputs`, a copy of the call's. */
  kerf_status (*infer)(void* context, const kerf_op_call* call, kerf_logical_tensor* outputs,
                       const char** message);
} kerf_op_callbacks;

#ifdef __cplusplus
}
#endif

#endif /* KERF_C_CALLBACKS_H */
