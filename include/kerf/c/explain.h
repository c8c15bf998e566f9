/* What runs where, and why. Part of <kerf/kerf.h>. */
#ifndef KERF_C_EXPLAIN_H
#define KERF_C_EXPLAIN_H

#include <kerf/c/executable.h>

#ifdef __cplusplus
extern "C" {
#endif

/* It never changes, and keeps nothing of what it was made from. Every pointer that it gives is
 * valid while its handle lives. Its texts are for people, and may change between versions. */
typedef struct kerf_explanation kerf_explanation;

#define KERF_NO_INDEX SIZE_MAX

/* Of all that an executable does for the plan's shapes. */
KERF_API kerf_status kerf_explanation_create_from_plan(kerf_explanation** explanation,
                                                       const kerf_plan* plan);
/* Of some or all of a graph's partitions, each once. Each of `compiled`, in any order, adds its
 * steps to the partition that it came from, which follows the others if it is not among them. */
KERF_API kerf_status kerf_explanation_create_from_partitions(
    kerf_explanation** explanation, const kerf_partition* const* partitions, size_t partition_count,
    const kerf_compiled_partition* const* compiled, size_t compiled_count);
KERF_API void kerf_explanation_destroy(kerf_explanation* explanation);

typedef struct kerf_explanation_info {
  size_t struct_size;
  size_t partition_count; /* with those of nested graphs */
  size_t op_count;
  size_t copy_count;
  size_t reason_count;
  /* A plan's, on all engines. For partitions, the largest scratch and the sum of the constants. */
  size_t scratch_bytes;
  size_t constant_bytes;
} kerf_explanation_info;

KERF_API kerf_status kerf_explanation_get_info(const kerf_explanation* explanation,
                                               kerf_explanation_info* info);

/* ---- Partitions -------------------------------------------------------- */

typedef enum kerf_runner {
  KERF_RUNNER_BACKEND = 0,
  KERF_RUNNER_CALLER = 1,  /* the framework, or an executable's callback */
  KERF_RUNNER_CONTROL = 2, /* an If or a While, whose graphs' partitions follow it */
  KERF_RUNNER_MAX_ENUM = 0x7fffffff
} kerf_runner;

typedef struct kerf_explained_partition {
  size_t struct_size;
  size_t parent;          /* the partition of the If or While around it, or KERF_NO_INDEX */
  const char* graph_name; /* which of that op's graphs it is in, or "" */
  kerf_runner runner;
  kerf_engine_kind engine_kind;
  size_t device_index; /* KERF_NO_INDEX until it is compiled */
  const char* backend; /* "" unless a back end runs it */
  const char* pattern; /* likewise */
  size_t op_count;
  const uint64_t* op_ids; /* in an order that can be run */
  size_t input_count;
  const kerf_logical_tensor* inputs;
  size_t output_count;
  const kerf_logical_tensor* outputs;
  int32_t compiled; /* 0: no back end has compiled it, and the rest is zero */
  kerf_kernel_kind kernel_kind;
  size_t step_count; /* with those that only prepare another */
  size_t scratch_bytes;
  size_t constant_bytes;
} kerf_explained_partition;

/* The partitions are in the order in which they run. */
KERF_API kerf_status kerf_explanation_get_partition(const kerf_explanation* explanation,
                                                    size_t index, kerf_explained_partition* info);
KERF_API kerf_status kerf_explanation_get_step(const kerf_explanation* explanation,
                                               size_t partition, size_t step, kerf_step_info* info);

/* ---- Ops --------------------------------------------------------------- */

typedef enum kerf_op_fate {
  KERF_FATE_NOT_COMPILED = 0, /* its partition is not */
  KERF_FATE_IN_STEP = 1,
  KERF_FATE_RUNS_ONCE = 2, /* it works on constants alone */
  KERF_FATE_NO_WORK = 3,   /* as a reshape that only changes how memory is read */
  KERF_FATE_REMOVED = 4,   /* by a pass, which a reason names */
  KERF_FATE_MAX_ENUM = 0x7fffffff
} kerf_op_fate;

typedef struct kerf_explained_op {
  size_t struct_size;
  uint64_t id;
  const char* kind;
  const char* name; /* "" if it has none */
  size_t partition; /* KERF_NO_INDEX if it was removed before the graph was cut */
  kerf_op_fate fate;
  uint32_t reserved;
  /* With the types and dims that are known, which are all in a compiled partition. */
  size_t input_count;
  const kerf_logical_tensor* inputs;
  size_t output_count;
  const kerf_logical_tensor* outputs;
} kerf_explained_op;

/* An op on constants that several partitions of a plan repeat is listed for each. */
KERF_API kerf_status kerf_explanation_get_op(const kerf_explanation* explanation, size_t index,
                                             kerf_explained_op* info);

/* ---- Copies ------------------------------------------------------------ */

/* Between two engines, or within one into an input that cannot be written in place. */
typedef struct kerf_explained_copy {
  size_t struct_size;
  size_t partition; /* that it is made for */
  uint64_t tensor_id;
  size_t bytes;
  kerf_engine_kind from_kind;
  kerf_engine_kind to_kind;
  size_t from_device_index;
  size_t to_device_index;
  const char* text;
} kerf_explained_copy;

KERF_API kerf_status kerf_explanation_get_copy(const kerf_explanation* explanation, size_t index,
                                               kerf_explained_copy* info);

/* ---- Reasons ----------------------------------------------------------- */

typedef enum kerf_decision {
  KERF_DECISION_NOT_TAKEN = 0, /* a back end, or every one, does not run the op */
  KERF_DECISION_CUT = 1,       /* the op is in another partition than one whose result it reads */
  KERF_DECISION_NOT_FUSED = 2, /* the same for two steps of one partition */
  KERF_DECISION_REMOVED = 3,
  KERF_DECISION_MAX_ENUM = 0x7fffffff
} kerf_decision;

typedef enum kerf_rule {
  KERF_RULE_DECLINED = 0,        /* a back end does not take the op, or the fused kernel */
  KERF_RULE_WILDCARD = 1,        /* the op stands for one of the caller's */
  KERF_RULE_CONTROL_FLOW = 2,    /* no back end takes an If or a While */
  KERF_RULE_NESTING_LIMIT = 3,   /* its graphs are nested too deep */
  KERF_RULE_PINNED = 4,          /* the user chose its place */
  KERF_RULE_TOO_SMALL = 5,       /* its partition would be below the minimum size */
  KERF_RULE_COMPILE_FAILED = 6,  /* a back end failed, and the next one took the op */
  KERF_RULE_OTHER_PLACE = 7,     /* the other op has another back end, or none */
  KERF_RULE_POLICY = 8,          /* the debug policy, or force_large_partition */
  KERF_RULE_SWITCHED_OFF = 9,    /* the user disabled the pass or the pattern */
  KERF_RULE_CYCLE = 10,          /* other work must run between the two */
  KERF_RULE_READ_ELSEWHERE = 11, /* an intermediate tensor has other readers */
  KERF_RULE_GUARD = 12,          /* an attribute, a type or a shape rules the fusion out */
  KERF_RULE_NO_PATTERN = 13,     /* no pattern holds such an op in that place */
  KERF_RULE_TAKEN = 14,          /* one of the two went with a third op */
  KERF_RULE_SIZE_LIMIT = 15,     /* of an expression, or of a search */
  KERF_RULE_OPERAND = 16,        /* a matmul, convolution or the like reads from memory */
  KERF_RULE_NO_EPILOGUE = 17,    /* nothing can be appended to a gather, scatter, scan or top K */
  KERF_RULE_REDUCTION = 18,      /* a reduction cannot be in an epilogue, or share that loop */
  KERF_RULE_LAYOUT = 19,         /* the two do not pass over the tensor element by element */
  KERF_RULE_COST = 20,           /* apart they are faster */
  KERF_RULE_PASS = 21,           /* a pass removed or replaced the op */
  KERF_RULE_MAX_ENUM = 0x7fffffff
} kerf_rule;

/* Static strings, such as "not_fused" and "read_elsewhere". */
KERF_API const char* kerf_decision_name(kerf_decision decision);
KERF_API const char* kerf_rule_name(kerf_rule rule);

typedef struct kerf_reason {
  size_t struct_size;
  kerf_decision decision;
  kerf_rule rule;
  size_t partition; /* of the op, as in kerf_explained_op */
  uint64_t op_id;
  uint64_t producer_id;   /* the op that it is cut from or not fused with; else op_id again */
  const char* decided_by; /* the name of a back end, a pattern or a pass, or "" */
  const char* text;
} kerf_reason;

KERF_API kerf_status kerf_explanation_get_reason(const kerf_explanation* explanation, size_t index,
                                                 kerf_reason* info);

/* ---- Rendering --------------------------------------------------------- */

typedef enum kerf_explanation_format {
  KERF_EXPLAIN_TEXT = 0,
  KERF_EXPLAIN_JSON = 1,
  KERF_EXPLAIN_DOT = 2, /* for Graphviz */
  KERF_EXPLAIN_MAX_ENUM = 0x7fffffff
} kerf_explanation_format;

typedef struct kerf_render_options {
  size_t struct_size;
  kerf_explanation_format format;
  int32_t draw_constants; /* in DOT: each constant input is a node too */
} kerf_render_options;

/* The result is UTF-8, in which bytes of names that are not become U+FFFD. The caller destroys the
 * blob. */
KERF_API kerf_status kerf_explanation_render(const kerf_explanation* explanation,
                                             const kerf_render_options* options, kerf_blob** blob);

#ifdef __cplusplus
}
#endif

#endif /* KERF_C_EXPLAIN_H */
