/* Reading the ops of a graph or a partition. Part of <kerf/kerf.h>. */
#ifndef KERF_C_INSPECT_H
#define KERF_C_INSPECT_H

#include <kerf/c/partition.h>

#ifdef __cplusplus
extern "C" {
#endif

/* Its strings are valid while the op lives. */
typedef struct kerf_op_info {
  size_t struct_size;
  uint64_t id;
  const char* kind;
  const char* name; /* "" if it has none */
  size_t input_count;
  size_t output_count;
  size_t attr_count; /* of an op from a graph: with those that have a default */
} kerf_op_info;

KERF_API kerf_status kerf_op_get_info(const kerf_op* op, kerf_op_info* info);
KERF_API kerf_status kerf_op_get_input(const kerf_op* op, size_t port, kerf_logical_tensor* tensor);
KERF_API kerf_status kerf_op_get_output(const kerf_op* op, size_t port,
                                        kerf_logical_tensor* tensor);

typedef enum kerf_attr_type {
  KERF_ATTR_ABSENT = 0,
  KERF_ATTR_BOOL = 1,
  KERF_ATTR_INT = 2,
  KERF_ATTR_FLOAT = 3,
  KERF_ATTR_STRING = 4,
  KERF_ATTR_INTS = 5,
  KERF_ATTR_FLOATS = 6,
  KERF_ATTR_MAX_ENUM = 0x7fffffff
} kerf_attr_type;

/* Only the fields of its type are set. Pointers are valid until the op changes or is destroyed. */
typedef struct kerf_attr {
  size_t struct_size;
  const char* name;
  kerf_attr_type type;
  float real;      /* FLOAT */
  int64_t integer; /* INT, and BOOL as 0 or 1 */
  const char* string;
  size_t count; /* of INTS or FLOATS */
  const int64_t* integers;
  const float* reals;
} kerf_attr;

/* In the order of their names. */
KERF_API kerf_status kerf_op_get_attr(const kerf_op* op, size_t index, kerf_attr* attr);
/* The type is KERF_ATTR_ABSENT if the op has none of this name. */
KERF_API kerf_status kerf_op_find_attr(const kerf_op* op, const char* name, kerf_attr* attr);
/* Sets what either of these two gave. */
KERF_API kerf_status kerf_op_set_attr(kerf_op* op, const kerf_attr* attr);

/* Copies of ops, in an order that can be run, with all that is known of their tensors. */
typedef struct kerf_op_list kerf_op_list;

/* The caller destroys the list. */
KERF_API kerf_status kerf_graph_get_ops(const kerf_graph* graph, kerf_op_list** list);
KERF_API kerf_status kerf_partition_get_ops(const kerf_partition* partition, kerf_op_list** list);
/* The array and its ops are valid while the list lives. */
KERF_API kerf_status kerf_op_list_get_data(const kerf_op_list* list, const kerf_op* const** ops,
                                           size_t* count);
KERF_API void kerf_op_list_destroy(kerf_op_list* list);

#ifdef __cplusplus
}
#endif

#endif /* KERF_C_INSPECT_H */
