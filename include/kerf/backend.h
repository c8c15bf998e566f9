/* Back ends and ops from outside Kerf (C99). The rules in <kerf/kerf.h> all apply.
 *
 * Callbacks. Any thread may call one, and several at once. They may read ops and make new ones, but
 * must not use the stream or the handle that they were called for. What they are given is valid
 * until they return, unless it says otherwise. A status other than KERF_SUCCESS ends the user's
 * call with that status, and `*message` may then be set to a reason. Kerf copies a reason as soon
 * as the callback has returned, so a static or thread-local buffer will do.
 *
 * Growth. What Kerf passes may be longer or shorter than in the header that a library was built
 * with: check struct_size before reading a field that a later release added. Kerf takes the fields
 * that a shorter struct lacks as zero, and refuses a longer one that sets a field which it lacks.
 */
#ifndef KERF_BACKEND_H
#define KERF_BACKEND_H

#include <kerf/kerf.h>

#ifdef __cplusplus
extern "C" {
#endif

/* Changes only if a back end that was built earlier could no longer work. */
#define KERF_BACKEND_INTERFACE_VERSION 1

/* For a set of kinds of engine. */
#define KERF_ENGINE_BIT(kind) (UINT32_C(1) << (kind))

/* ---- What callbacks are given ------------------------------------------ */

typedef struct kerf_target {
  size_t struct_size;
  kerf_engine_kind engine_kind;
  uint32_t reserved;
  size_t device_index;
  /* NULL on the CPU. On CUDA the primary CUcontext, and NULL. On Level Zero a ze_context_handle_t
   * and a ze_device_handle_t. */
  void* native_context;
  void* native_device;
} kerf_target;

/* Some ops with their ports. Until it is compiled, types, ranks and dims may be unknown, and dims
 * symbolic: take any negative dim as unknown. In a compile all are known, and each port is strided
 * with known strides. */
typedef struct kerf_subgraph {
  size_t struct_size;
  const kerf_target* target;
  const char* pattern; /* the name of the pattern that it matches, or NULL */
  /* Of a match: one op for each kind in the pattern's text, one input for each variable, both from
   * left to right, and the first op's outputs. Of a custom op's kernel, and in a back end's own
   * `declines`: one op and its ports. Otherwise, even for one op, the ops in an order that can be
   * run and each tensor once: Add(x, x) is compiled with one input. */
  size_t op_count;
  const kerf_op* const* ops;
  size_t input_count;
  const kerf_logical_tensor* inputs;
  size_t output_count;
  const kerf_logical_tensor* outputs;
  kerf_math_mode math_mode;
  int32_t math_applies_to_int;
  /* In a compile for a loaded model: what `save` wrote for the same ops and ports, under the same
   * name and version. Otherwise NULL. */
  const void* saved;
  size_t saved_bytes;
} kerf_subgraph;

/* ---- Kernels ----------------------------------------------------------- */

/* All data is in the engine's memory, a host scalar's too. A port is aligned to one element, and
 * the rest to 64 bytes. No output overlaps anything else. */
typedef struct kerf_kernel_call {
  size_t struct_size;
  const kerf_subgraph* subgraph; /* as it was compiled, but without `saved` */
  const void* const* inputs;     /* in `pack`, NULL for those that are not constant */
  void* const* outputs;          /* NULL in `pack` */
  void* workspace;               /* uninitialised, and this call's alone; NULL in `pack` */
  void* packed;                  /* `pack` writes it, and `run` only reads it */
  /* NULL on the CPU, where the work must be done on return. On CUDA a CUstream, whose context is
   * current. On Level Zero a ze_command_list_handle_t to append to; Kerf puts a barrier before and
   * after. The inputs are ready only in that order. */
  void* native_stream;
} kerf_kernel_call;

typedef kerf_status (*kerf_run_function)(void* state, const kerf_kernel_call* call,
                                         const char** message);
/* Appends bytes to what is being saved. */
typedef kerf_status (*kerf_write_function)(void* sink, const void* data, size_t bytes);

/* A subgraph, compiled. Only `run` is required. */
typedef struct kerf_kernel {
  size_t struct_size;
  void* state;
  kerf_run_function run;
  /* Called once, when no queued work needs the kernel any more. */
  void (*destroy)(void* state);
  const char* name; /* for profiles and descriptions */
  size_t workspace_bytes;
  double flops;
  /* Turns the constant inputs into `packed_bytes` bytes, which Kerf caches as it does its own
   * packed weights. It needs a constant input. Kernels of one back end share the bytes if those
   * inputs and `packed_format` are the same; if that is NULL or "", so must the subgraph be. */
  kerf_run_function pack;
  size_t packed_bytes;
  const char* packed_format;
  /* Writes what a saved model should keep, so that the kernel is quick to make again. */
  kerf_status (*save)(void* state, kerf_write_function write, void* sink, const char** message);
} kerf_kernel;

/* Points `*kernel` to a struct, which Kerf copies at once with its strings. The subgraph, but for
 * `saved`, stays valid until the kernel is destroyed. It is never called if all outputs are empty.
 */
typedef kerf_status (*kerf_compile_function)(void* context, const kerf_subgraph* subgraph,
                                             const kerf_kernel** kernel, const char** message);

/* ---- Patterns and passes ----------------------------------------------- */

/* NULL to take the subgraph, or else the reason. It is asked when the graph is cut, and again with
 * concrete shapes before each compile. */
typedef const char* (*kerf_declines_function)(void* context, const kerf_subgraph* subgraph);

typedef struct kerf_pattern {
  size_t struct_size;
  const char* name;
  /* A tree of op kinds over variables, such as "ReLU|GELU(MatMul(x, w))". Operands match in their
   * order and number, and a variable that repeats is one tensor. Only the first op's outputs are
   * read outside the match. Each match is a partition of its own. */
  const char* text;
  kerf_declines_function declines; /* NULL takes every match */
} kerf_pattern;

/* The changes that a pass asks for. They are made and checked once it has returned. */
typedef struct kerf_rewrite kerf_rewrite;

KERF_API kerf_status kerf_rewrite_remove_op(kerf_rewrite* rewrite, uint64_t op_id);
/* Copies the op. It may have the id and the outputs of one that is removed. */
KERF_API kerf_status kerf_rewrite_add_op(kerf_rewrite* rewrite, const kerf_op* op);
/* An id that no op or tensor has, in the graph or in any graph around it or nested in it. */
KERF_API kerf_status kerf_rewrite_new_id(kerf_rewrite* rewrite, uint64_t* id);

/* It keeps the subgraph's outputs and reads no other inputs. At KERF_STAGE_SUBGRAPH it gets each of
 * this back end's partitions; at KERF_STAGE_BEFORE_BUILD the same with concrete shapes, just before
 * `compile`; at the other stages the whole graph. */
typedef struct kerf_pass {
  size_t struct_size;
  const char* name; /* by which users switch it off */
  const char* description;
  kerf_stage stage;
  uint32_t reserved; /* zero */
  kerf_status (*run)(void* context, const char* name, const kerf_subgraph* subgraph,
                     kerf_rewrite* rewrite, const char** message);
} kerf_pass;

/* ---- Back ends --------------------------------------------------------- */

typedef struct kerf_backend_def {
  size_t struct_size;
  uint32_t interface_version; /* KERF_BACKEND_INTERFACE_VERSION */
  uint32_t engine_kinds;      /* KERF_ENGINE_BIT of each that it works with; 0 means the CPU */
  const char* name;           /* of ASCII letters, digits, '_', '-' and '.' */
  /* Names all that its saved bytes and packed constants depend on. NULL means "". */
  const char* version;
  void* context; /* for all its callbacks */
  kerf_compile_function compile;
  size_t pattern_count;
  const kerf_pattern* const* patterns; /* in priority order */
  /* Asked about each op that no match has. `compile` then gets any set of the ops that it takes.
   * NULL takes none. It is never asked about a Wildcard, an Assign, an End or control flow. */
  kerf_declines_function declines;
  size_t pass_count;
  const kerf_pass* const* passes;
  /* Not 0: ports come with any strides. Otherwise they are dense and row-major, and Kerf copies
   * those that the user laid out differently. */
  int32_t takes_strides;
  uint32_t reserved; /* zero */
  /* Called once, when the back end and all that was made with it are gone. */
  void (*destroy)(void* context);
} kerf_backend_def;

/* A back end's library defines this, and Kerf calls it once for each kerf_backend_load. It points
 * `*def` to a struct, which Kerf copies at once. `interface_version` is Kerf's, and `settings` is
 * the user's text, or "". */
KERF_API kerf_status kerf_backend_entry(uint32_t interface_version, const char* settings,
                                        const kerf_backend_def** def, const char** message);

typedef struct kerf_backend kerf_backend;

/* Loads the shared library at `path`, which is never searched for, and runs its code. It stays
 * loaded while anything that was made with it lives. `settings` may be NULL. */
KERF_API kerf_status kerf_backend_load(kerf_backend** backend, const char* path,
                                       const char* settings);
/* A back end without a library. If it fails, `destroy` is not called. */
KERF_API kerf_status kerf_backend_create(kerf_backend** backend, const kerf_backend_def* def);
KERF_API void kerf_backend_destroy(kerf_backend* backend);

/* Its strings are valid while the handle that was asked lives. */
typedef struct kerf_backend_info {
  size_t struct_size;
  const char* name;
  const char* version;
} kerf_backend_info;

KERF_API kerf_status kerf_backend_get_info(const kerf_backend* backend, kerf_backend_info* info);

/* Puts it behind those that were attached before, and ahead of the engine's own, for all that is
 * made with the engine from now on. It uses the engine's memory and streams. */
KERF_API kerf_status kerf_engine_attach_backend(kerf_engine* engine, const kerf_backend* backend);

/* The back ends from outside that the saved executable's engine had. */
KERF_API kerf_status kerf_saved_model_get_backend_count(const kerf_saved_model* model,
                                                        size_t* count);
KERF_API kerf_status kerf_saved_model_get_backend_info(const kerf_saved_model* model, size_t index,
                                                       kerf_backend_info* info);

/* ---- Custom ops -------------------------------------------------------- */

typedef struct kerf_custom_attr {
  size_t struct_size;
  const kerf_attr* attr; /* its name, its type and, unless it is required, its default */
  int32_t required;
  uint32_t reserved; /* zero */
} kerf_custom_attr;

/* Its outputs must depend only on its inputs and attributes. */
typedef struct kerf_custom_op {
  size_t struct_size;
  /* A prefix of the user's own, a dot and a name, such as "acme.Swish". */
  const char* kind;
  const char* version; /* as a back end's */
  void* context;       /* for all its callbacks, until the process ends */
  size_t input_count;
  size_t optional_input_count; /* that may follow those */
  size_t output_count;
  size_t attr_count;
  const kerf_custom_attr* const* attrs;
  /* The shape rule. It checks the op, and sets the data_type, rank and dims of `outputs`, which is
   * a copy of the op's. It is called whenever every input has a type and dims. */
  kerf_status (*infer)(void* context, const kerf_op* op, kerf_logical_tensor* outputs,
                       const char** message);
  /* Not 0: `infer` is also called while some dims are KERF_UNKNOWN_DIM, and may give such dims. */
  int32_t infers_unknown_dims;
  int32_t takes_strides; /* as a back end's */
  uint32_t engine_kinds; /* that its kernel works with, as a back end's */
  uint32_t reserved;     /* zero */
  /* Its kernel: `run`, whose state is `context`, or else `compile`. With neither, only an attached
   * back end or an executable's callbacks can run it. */
  kerf_run_function run;
  kerf_compile_function compile;
} kerf_custom_op;

/* Adds a kind of op to the whole process, for good. A library that holds its functions stays
 * loaded. Registering a kind again is an error, unless its context and functions are the same. */
KERF_API kerf_status kerf_custom_op_register(const kerf_custom_op* op);

#ifdef __cplusplus
}
#endif

#endif /* KERF_BACKEND_H */
