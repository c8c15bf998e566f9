/* Cutting a graph, and compiling and running the parts. Part of <kerf/kerf.h>. */
#ifndef KERF_C_PARTITION_H
#define KERF_C_PARTITION_H

#include <kerf/c/engine.h>
#include <kerf/c/graph.h>

#ifdef __cplusplus
extern "C" {
#endif

/* ---- Partitions -------------------------------------------------------- */

typedef struct kerf_partition kerf_partition;
typedef struct kerf_partition_list kerf_partition_list;

typedef enum kerf_policy {
  KERF_POLICY_MAX = 0,    /* the largest regions */
  KERF_POLICY_FUSION = 1, /* one pattern each */
  KERF_POLICY_DEBUG = 2,  /* one op each */
  KERF_POLICY_MAX_ENUM = 0x7fffffff
} kerf_policy;

typedef struct kerf_partition_options {
  size_t struct_size;
  kerf_policy policy;
  /* How many levels of nested graphs are cut too. Zero means 5, and KERF_NO_NESTING none. */
  int32_t nesting_limit;
} kerf_partition_options;

#define KERF_NO_NESTING (-1)

/* Cuts the graph for an engine. Every op lands in exactly one partition, and the
 * list is in an order that can be run. The graph may be changed and cut again. */
KERF_API kerf_status kerf_graph_partition(const kerf_graph* graph, const kerf_engine* engine,
                                          const kerf_partition_options* options,
                                          kerf_partition_list** list);
KERF_API void kerf_partition_list_destroy(kerf_partition_list* list);
KERF_API kerf_status kerf_partition_list_get_size(const kerf_partition_list* list, size_t* size);
/* Gives a new handle, which the caller destroys. */
KERF_API kerf_status kerf_partition_list_get(const kerf_partition_list* list, size_t index,
                                             kerf_partition** partition);

/* A partition of one op, without a graph, in strict math mode. */
KERF_API kerf_status kerf_partition_create_from_op(kerf_partition** partition, const kerf_op* op,
                                                   const kerf_engine* engine);
KERF_API void kerf_partition_destroy(kerf_partition* partition);

/* Every pointer in it is valid while the partition's handle lives. */
typedef struct kerf_partition_info {
  size_t struct_size;
  int32_t supported; /* 0: the caller runs these ops itself */
  kerf_engine_kind engine_kind;
  const char* backend; /* "" if unsupported */
  const char* pattern; /* "" if unsupported */
  const char* reason;  /* why it is unsupported, or "" */
  size_t op_count;
  const uint64_t* op_ids; /* in an order that can be run */
  /* The tensors that it reads and does not produce, each once. */
  size_t input_count;
  const kerf_logical_tensor* inputs;
  /* The tensors that it produces and that are marked, unread or read outside. */
  size_t output_count;
  const kerf_logical_tensor* outputs;
  /* The inputs that its Assign ops write into. */
  size_t written_input_count;
  const uint64_t* written_input_ids;
  /* The names of the graphs for kerf_partition_get_nested; none beyond the nesting limit. */
  size_t nested_count;
  const char* const* nested_names;
} kerf_partition_info;

KERF_API kerf_status kerf_partition_get_info(const kerf_partition* partition,
                                             kerf_partition_info* info);

/* An If or a While is an unsupported partition: an executable runs it, or the caller does,
 * with the partitions of its graphs that this gives. The caller destroys the list. */
KERF_API kerf_status kerf_partition_get_nested(const kerf_partition* partition, const char* name,
                                               kerf_partition_list** list);

/* ---- Compiled partitions ----------------------------------------------- */

typedef struct kerf_compiled_partition kerf_compiled_partition;

typedef struct kerf_compile_options {
  size_t struct_size;
  /* Runs each op as steps of its own in the large-partition kernel, with no
   * fusion across ops: a slow second opinion. */
  int32_t force_large_partition;
  uint32_t reserved; /* zero */
} kerf_compile_options;

/* Compiles for concrete shapes. Tensors are matched to ports by id, in any order,
 * and every port needs one. Inputs need a type and dims. An output's unknown type
 * and dims are inferred. A layout given here replaces the one in the graph. */
KERF_API kerf_status kerf_partition_compile(const kerf_partition* partition,
                                            const kerf_engine* engine,
                                            const kerf_logical_tensor* inputs, size_t input_count,
                                            const kerf_logical_tensor* outputs, size_t output_count,
                                            const kerf_compile_options* options,
                                            kerf_compiled_partition** compiled);
KERF_API void kerf_compiled_partition_destroy(kerf_compiled_partition* compiled);

/* The output may be given the input's address. No other overlap with an output is
 * allowed. A port is in at most one pair, and any set of the pairs may be used. */
typedef struct kerf_inplace_pair {
  uint64_t input_id;
  uint64_t output_id;
} kerf_inplace_pair;

/* Every pointer in it is valid while the compiled partition's handle lives. */
typedef struct kerf_compiled_partition_info {
  size_t struct_size;
  kerf_kernel_kind kernel_kind;
  uint32_t reserved;
  size_t step_count;      /* of one execution, with those that only prepare another */
  size_t main_step_count; /* without those */
  size_t scratch_bytes;   /* for one execution; any alignment will do */
  size_t constant_bytes;  /* of folded and packed constants, for one set of them */
  /* The ports in the partition's order, with type, dims and layout filled in. */
  size_t input_count;
  const kerf_logical_tensor* inputs;
  size_t output_count;
  const kerf_logical_tensor* outputs;
  size_t inplace_pair_count;
  const kerf_inplace_pair* inplace_pairs;
  const char* description; /* the steps, one a line, for people to read */
} kerf_compiled_partition_info;

KERF_API kerf_status kerf_compiled_partition_get_info(const kerf_compiled_partition* compiled,
                                                      kerf_compiled_partition_info* info);
/* One port, by id, with type, dims and layout filled in. */
KERF_API kerf_status kerf_compiled_partition_get_logical_tensor(
    const kerf_compiled_partition* compiled, uint64_t tensor_id, kerf_logical_tensor* tensor);

/* What one step of an execution does. Names and counts are for people and profilers, and may
 * change between versions. Every pointer is valid while the compiled partition's handle lives. */
typedef struct kerf_step_info {
  size_t struct_size;
  const char* kernel;
  int32_t auxiliary;        /* it only prepares another step, as by packing or padding */
  kerf_data_type flop_type; /* that it multiplies in: F32, BF16, F16, or S8 for 8-bit integers */
  /* Two for each multiply-add that the ops define, even where the kernel skips some. In a step
   * without products, one for each elementwise operation. */
  double flops;
  uint64_t bytes_read; /* counting each element once */
  uint64_t bytes_written;
  /* The ops that it works for. An op may be in several steps, or in none if it needs no work. */
  size_t op_count;
  const uint64_t* op_ids;
  size_t rank; /* of the points that it computes */
  const int64_t* dims;
} kerf_step_info;

/* `index` is below step_count. Work on constants alone runs once, and is no step. */
KERF_API kerf_status kerf_compiled_partition_get_step_info(const kerf_compiled_partition* compiled,
                                                           size_t index, kerf_step_info* info);

typedef struct kerf_profile kerf_profile;

typedef struct kerf_execute_options {
  size_t struct_size;
  /* The caller's scratch, used by one execution at a time. NULL: the stream keeps its own. */
  void* scratch;
  size_t scratch_bytes;
  kerf_profile* profile; /* receives the time of each step. NULL: nothing is timed. */
} kerf_execute_options;

/* Queues one run. Tensors are matched to ports by id, in any order, and must have
 * the compiled type, dims and layout. Results are ready after kerf_stream_wait. */
KERF_API kerf_status kerf_compiled_partition_execute(
    const kerf_compiled_partition* compiled, kerf_stream* stream, const kerf_tensor* const* inputs,
    size_t input_count, const kerf_tensor* const* outputs, size_t output_count,
    const kerf_execute_options* options);

/* ---- Profiles ---------------------------------------------------------- */

/* A profile gains one record for each step of each execution that it is given to, of any
 * compiled partitions of its device. One execution at a time may be queued with it. */
KERF_API kerf_status kerf_profile_create(kerf_profile** profile, const kerf_engine* engine);
KERF_API void kerf_profile_destroy(kerf_profile* profile);
/* Forgets the records, and counts executions and time from zero again. */
KERF_API kerf_status kerf_profile_clear(kerf_profile* profile);
KERF_API kerf_status kerf_profile_get_size(const kerf_profile* profile, size_t* size);

typedef struct kerf_profile_record {
  size_t struct_size;
  size_t execution; /* how many executions the profile was given before this one */
  size_t step;      /* an index for kerf_compiled_partition_get_step_info */
  int64_t start_ns; /* by the device's clock, since the start of that device's first record */
  int64_t duration_ns;
} kerf_profile_record;

/* Records are in the order of queueing. It waits until that step has run. */
KERF_API kerf_status kerf_profile_get_record(const kerf_profile* profile, size_t index,
                                             kerf_profile_record* record);

#ifdef __cplusplus
}
#endif

#endif /* KERF_C_PARTITION_H */
