/* The inputs that Assign ops write into, and their conflicts. Part of <kerf/kerf.h>. */
#ifndef KERF_C_STATE_H
#define KERF_C_STATE_H

#include <kerf/c/partition.h>

#ifdef __cplusplus
extern "C" {
#endif

/* A conflict is an op that reads an input, and that the dataflow alone would let run
 * during or after the write into it. Kerf resolves every one. */
typedef enum kerf_conflict {
  KERF_CONFLICT_NONE = 0,
  KERF_CONFLICT_ORDERED = 1, /* the write waits for the readers */
  KERF_CONFLICT_COPIED = 2,  /* no order will do: the new value is made elsewhere, then copied */
  KERF_CONFLICT_MAX_ENUM = 0x7fffffff
} kerf_conflict;

typedef struct kerf_state_list kerf_state_list;

/* Every pointer in it is valid while the list lives. */
typedef struct kerf_state_info {
  size_t struct_size;
  uint64_t tensor_id; /* the input */
  uint64_t value_id;  /* what it gets */
  uint64_t op_id;     /* the Assign */
  kerf_conflict conflict;
  /* 1 if the op that makes the value writes it straight into the input, with no copy. */
  int32_t in_place;
  size_t reader_count; /* the ops in conflict with the write */
  const uint64_t* reader_ids;
  const char* description; /* for people to read */
} kerf_state_info;

/* One entry for each Assign, with the resolution that follows from the ops alone. The
 * caller destroys the list. */
KERF_API kerf_status kerf_graph_get_states(const kerf_graph* graph, kerf_state_list** list);
/* What was done in the end: fusion may remove a conflict, and a view may add one. */
KERF_API kerf_status kerf_compiled_partition_get_states(const kerf_compiled_partition* compiled,
                                                        kerf_state_list** list);
KERF_API void kerf_state_list_destroy(kerf_state_list* list);
KERF_API kerf_status kerf_state_list_get_size(const kerf_state_list* list, size_t* size);
KERF_API kerf_status kerf_state_list_get_info(const kerf_state_list* list, size_t index,
                                              kerf_state_info* info);

#ifdef __cplusplus
}
#endif

#endif /* KERF_C_STATE_H */
