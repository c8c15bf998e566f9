/* Where ops run and tensors lie. Part of <kerf/kerf.h>. */
#ifndef KERF_C_PLACEMENT_H
#define KERF_C_PLACEMENT_H

#include <kerf/c/engine.h>

#ifdef __cplusplus
extern "C" {
#endif

/* An engine that these structs name stands for the executable's engine of the same device. */

/* Where an op must run. A pin on an If or a While also holds for the ops of its graphs that have
 * none of their own, and one on an op for the callbacks chooses their memory and stream. An Assign
 * or an End goes with its tensor, and cannot be pinned. */
typedef struct kerf_pin {
  uint64_t op_id;
  const kerf_engine* engine;
  const char* backend; /* the name of one of its back ends; NULL or "" for any */
} kerf_pin;

#define KERF_NO_MINIMUM (-1)

/* Each op goes to the first back end of the first engine that takes it, unless it is pinned or its
 * partition is too small. If that fails to compile the partition, the next that takes it does. */
typedef struct kerf_placement {
  size_t struct_size;
  /* They follow the engine that the executable is made with, in priority order. Each is of another
   * device. A run's stream and tensors may be of any of the engines. */
  size_t further_engine_count;
  const kerf_engine* const* further_engines;
  size_t pin_count;
  const kerf_pin* pins;
  /* A GPU leaves a partition of fewer arithmetic operations to a later engine that needs fewer
   * bytes copied for it. Zero is the default, 5 million; KERF_NO_MINIMUM switches the rule off. */
  int64_t min_partition_flops;
  const kerf_engine* callback_engine; /* for callbacks without a pin; NULL: the first engine */
} kerf_placement;

/* The engine in whose memory a run will have an input, an output or a tap. */
typedef struct kerf_location {
  uint64_t tensor_id;
  const kerf_engine* engine;
} kerf_location;

#ifdef __cplusplus
}
#endif

#endif /* KERF_C_PLACEMENT_H */
