/* Ops and graphs. Part of <kerf/kerf.h>. */
#ifndef KERF_C_GRAPH_H
#define KERF_C_GRAPH_H

#include <kerf/c/base.h>

#ifdef __cplusplus
extern "C" {
#endif

/* ---- Ops --------------------------------------------------------------- */

typedef struct kerf_op kerf_op;

/* `kind` is a name from the op reference, such as "MatMul". "Wildcard" stands for
 * any op that Kerf lacks, and "End" marks its input as wanted by the caller.
 * `name` is for messages and may be NULL. */
KERF_API kerf_status kerf_op_create(kerf_op** op, uint64_t id, const char* kind, const char* name);
KERF_API void kerf_op_destroy(kerf_op* op);
KERF_API kerf_status kerf_op_add_input(kerf_op* op, const kerf_logical_tensor* tensor);
KERF_API kerf_status kerf_op_add_output(kerf_op* op, const kerf_logical_tensor* tensor);

/* An integer is also accepted for a real attribute, and 0 or 1 for a boolean. */
KERF_API kerf_status kerf_op_set_attr_bool(kerf_op* op, const char* name, int value);
KERF_API kerf_status kerf_op_set_attr_int(kerf_op* op, const char* name, int64_t value);
KERF_API kerf_status kerf_op_set_attr_float(kerf_op* op, const char* name, float value);
KERF_API kerf_status kerf_op_set_attr_string(kerf_op* op, const char* name, const char* value);
KERF_API kerf_status kerf_op_set_attr_ints(kerf_op* op, const char* name, const int64_t* values,
                                           size_t count);
KERF_API kerf_status kerf_op_set_attr_floats(kerf_op* op, const char* name, const float* values,
                                             size_t count);

/* ---- Graphs ------------------------------------------------------------ */

typedef struct kerf_graph kerf_graph;

KERF_API kerf_status kerf_graph_create(kerf_graph** graph);
/* Reads oneDNN Graph's JSON format from `size` bytes of UTF-8. */
KERF_API kerf_status kerf_graph_create_from_json(kerf_graph** graph, const char* text, size_t size);
KERF_API void kerf_graph_destroy(kerf_graph* graph);

/* With `apply_to_int`, the mode also covers dequantised integer operands. */
KERF_API kerf_status kerf_graph_set_math_mode(kerf_graph* graph, kerf_math_mode mode,
                                              int apply_to_int);
/* Gives an If or a While a copy of `graph` as its nested graph `name`. A tensor that the
 * graph reads or gives as a result, and that is neither a parameter nor produced in it,
 * is the enclosing graph's tensor of that id; kerf_graph_add_op makes it an input of the
 * op. A graph and those nested in it share one math mode and one set of ids, so call
 * kerf_graph_new_id on the outermost. */
KERF_API kerf_status kerf_op_set_graph(kerf_op* op, const char* name, const kerf_graph* graph,
                                       const kerf_logical_tensor* parameters,
                                       size_t parameter_count, const kerf_logical_tensor* results,
                                       size_t result_count);
/* Checks and copies the op. Ops may come in any order. A refused op leaves no trace. */
KERF_API kerf_status kerf_graph_add_op(kerf_graph* graph, const kerf_op* op);
/* Keeps a tensor as an output of its partition, as an End op on it does. */
KERF_API kerf_status kerf_graph_mark_output(kerf_graph* graph, uint64_t tensor_id);
/* All that the graph knows of a tensor, with the type and dims inferred so far. */
KERF_API kerf_status kerf_graph_get_logical_tensor(const kerf_graph* graph, uint64_t tensor_id,
                                                   kerf_logical_tensor* tensor);
/* The id of the op that produces a tensor. It is an error if there is none. */
KERF_API kerf_status kerf_graph_get_producer(const kerf_graph* graph, uint64_t tensor_id,
                                             uint64_t* op_id);
/* An id that no op or tensor of the graph has, and that this call has not given before. */
KERF_API kerf_status kerf_graph_new_id(kerf_graph* graph, uint64_t* id);

/* Bytes that the library made for the caller. */
typedef struct kerf_blob kerf_blob;

/* Writes the graph in the format that kerf_graph_create_from_json reads, with the
 * types and dims inferred so far. The caller destroys the blob. */
KERF_API kerf_status kerf_graph_to_json(const kerf_graph* graph, kerf_blob** json);
/* Valid while the blob lives. A zero byte follows the data, and is not counted. */
KERF_API kerf_status kerf_blob_get_data(const kerf_blob* blob, const char** data, size_t* size);
KERF_API void kerf_blob_destroy(kerf_blob* blob);

#ifdef __cplusplus
}
#endif

#endif /* KERF_C_GRAPH_H */
