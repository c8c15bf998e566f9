/* Whole graphs, compiled in one call and run in another. Part of <kerf/kerf.h>. */
#ifndef KERF_C_EXECUTABLE_H
#define KERF_C_EXECUTABLE_H

#include <kerf/c/cache.h>
#include <kerf/c/callbacks.h>
#include <kerf/c/partition.h>
#include <kerf/c/placement.h>
#include <kerf/c/state.h>

#ifdef __cplusplus
extern "C" {
#endif

/* ---- Executables ------------------------------------------------------- */

typedef struct kerf_executable kerf_executable;

typedef enum kerf_compile_mode {
  KERF_COMPILE_EXACT = 0,       /* for one set of shapes and layouts */
  KERF_COMPILE_GENERALISED = 1, /* for all that the graph allows, with a plan for each */
  KERF_COMPILE_MODE_MAX_ENUM = 0x7fffffff
} kerf_compile_mode;

/* A name for a tensor that an op produces. A run writes it if it is given among the outputs. */
typedef struct kerf_tap {
  const char* name;
  uint64_t tensor_id;
} kerf_tap;

/* The shapes of one run. Tensors are matched by id, in any order. A port that is left out is as
 * the graph describes it, and a tap that is left out is not written. An output's unknown type and
 * dims are inferred. Properties are always the graph's. */
typedef struct kerf_shapes {
  size_t struct_size;
  size_t input_count;
  const kerf_logical_tensor* inputs;
  size_t output_count;
  const kerf_logical_tensor* outputs;
  /* Needed only for symbols that no input's dims tell. Names that the graph lacks are ignored. */
  size_t symbol_count;
  const kerf_symbol_value* symbols;
  size_t location_count; /* a port that is left out is on the first engine */
  const kerf_location* locations;
} kerf_shapes;

typedef struct kerf_executable_options {
  size_t struct_size;
  kerf_compile_mode mode;
  kerf_policy policy;
  int32_t force_large_partition; /* as in kerf_compile_options */
  /* Not 0: the bound constants are not copied. They are then of one of the executable's engines,
   * outlive it, and change only with kerf_constant_cache_invalidate. */
  int32_t borrow_constants;
  /* Inputs of the graph, which leave the input list and count as constants. They are of the CPU
   * or of one of the executable's engines, and hold their data already. */
  size_t constant_count;
  const kerf_tensor* const* constants;
  size_t tap_count;
  const kerf_tap* taps;
  const kerf_op_callbacks* callbacks; /* NULL: an op that no back end takes is an error */
  /* What an exact compile is for; NULL means as the graph describes them. A generalised one plans
   * for them at once. */
  const kerf_shapes* shapes;
  /* The limit on plans and their packed constants, beyond which the least recently used plans go.
   * The last one to run always stays. Zero chooses a limit that grows with the weights. */
  size_t cache_bytes;
  int32_t nesting_limit;           /* as in kerf_partition_options */
  uint32_t reserved;               /* zero */
  const kerf_placement* placement; /* NULL: one engine, and no pins */
} kerf_executable_options;

/* Partitions and compiles the graph, of which it keeps a copy. */
KERF_API kerf_status kerf_executable_create(kerf_executable** executable, const kerf_graph* graph,
                                            const kerf_engine* engine,
                                            const kerf_executable_options* options);
/* The same for a partition's ops and ports, which is how a partition is compiled generalised. */
KERF_API kerf_status kerf_executable_create_from_partition(kerf_executable** executable,
                                                           const kerf_partition* partition,
                                                           const kerf_engine* engine,
                                                           const kerf_executable_options* options);
KERF_API void kerf_executable_destroy(kerf_executable* executable);

/* Every pointer in it is valid while the executable's handle lives. */
typedef struct kerf_executable_info {
  size_t struct_size;
  kerf_compile_mode mode;
  uint32_t reserved;
  /* By ascending id: the tensors that no op produces and that are not bound, and those that an op
   * produces and that are marked or unread. They are complete if the compile is exact. */
  size_t input_count;
  const kerf_logical_tensor* inputs;
  size_t output_count;
  const kerf_logical_tensor* outputs;
  size_t tap_count;
  const kerf_tap* taps;
  size_t symbol_count;
  const kerf_symbol* symbols; /* by name */
  size_t partition_count;
  size_t engine_count;
} kerf_executable_info;

KERF_API kerf_status kerf_executable_get_info(const kerf_executable* executable,
                                              kerf_executable_info* info);
/* The tap's tensor, as the graph describes it. */
KERF_API kerf_status kerf_executable_get_tap(const kerf_executable* executable, const char* name,
                                             kerf_logical_tensor* tensor);
/* The partitions, in the order in which they run, each for the back end that is offered it first.
 * An unsupported one goes to the callbacks, unless it has nested partitions. Gives a new handle,
 * which the caller destroys. */
KERF_API kerf_status kerf_executable_get_partition(const kerf_executable* executable, size_t index,
                                                   kerf_partition** partition);
/* Of its plans and their packed constants. An entry is a plan. */
KERF_API kerf_status kerf_executable_get_cache_info(const kerf_executable* executable,
                                                    kerf_cache_info* info);

typedef struct kerf_run_options {
  size_t struct_size;
  /* As in kerf_execute_options. It is of the first engine, and has the plan's scratch_bytes. */
  void* scratch;
  size_t scratch_bytes;
  kerf_profile* profile; /* a run is one execution, and its steps are the plan's */
  size_t symbol_count;   /* as in kerf_shapes */
  const kerf_symbol_value* symbols;
  void* run_context; /* for the callbacks */
} kerf_run_options;

/* Queues one run, and plans it first if the shapes are new. It takes every input and output and
 * any of the taps, matched by id. The work of all the engines is in the order of this stream. After
 * a failure the outputs hold nothing of use. */
KERF_API kerf_status kerf_executable_run(const kerf_executable* executable, kerf_stream* stream,
                                         const kerf_tensor* const* inputs, size_t input_count,
                                         const kerf_tensor* const* outputs, size_t output_count,
                                         const kerf_run_options* options);
/* Does ahead of time what the first run of these shapes on this stream would: it plans, packs the
 * bound constants and takes scratch. It runs no op of the graph but those on constants. */
KERF_API kerf_status kerf_executable_prewarm(const kerf_executable* executable, kerf_stream* stream,
                                             const kerf_shapes* shapes);

/* ---- Plans ------------------------------------------------------------- */

/* What an executable does for one set of shapes. */
typedef struct kerf_plan kerf_plan;

/* Finds or makes the plan, which tells the outputs' shapes before a run. */
KERF_API kerf_status kerf_executable_plan(const kerf_executable* executable,
                                          const kerf_shapes* shapes, kerf_plan** plan);
KERF_API void kerf_plan_destroy(kerf_plan* plan);

/* Every pointer in it is valid while the plan's handle lives. */
typedef struct kerf_plan_info {
  size_t struct_size;
  /* In the executable's order, with type, dims and layout filled in. The taps that were asked for
   * follow the outputs. */
  size_t input_count;
  const kerf_logical_tensor* inputs;
  size_t output_count;
  const kerf_logical_tensor* outputs;
  size_t symbol_count; /* of those that have a value */
  const kerf_symbol_value* symbols;
  size_t inplace_pair_count;
  const kerf_inplace_pair* inplace_pairs;
  size_t scratch_bytes;  /* on the first engine, with the tensors between partitions */
  size_t constant_bytes; /* folded and packed, whether or not other plans share them */
  size_t step_count; /* with those that only prepare another, and one for each callback and copy */
  const char* description;
  const size_t* step_engines; /* for each step, its engine's position among the executable's */
} kerf_plan_info;

KERF_API kerf_status kerf_plan_get_info(const kerf_plan* plan, kerf_plan_info* info);
/* One of its inputs and outputs, by id. */
KERF_API kerf_status kerf_plan_get_logical_tensor(const kerf_plan* plan, uint64_t tensor_id,
                                                  kerf_logical_tensor* tensor);
/* What is done about each input that an Assign writes into. The caller destroys the list. */
KERF_API kerf_status kerf_plan_get_states(const kerf_plan* plan, kerf_state_list** list);
KERF_API kerf_status kerf_plan_get_step_info(const kerf_plan* plan, size_t index,
                                             kerf_step_info* info);

#ifdef __cplusplus
}
#endif

#endif /* KERF_C_EXECUTABLE_H */
