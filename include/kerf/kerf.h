/* Kerf's C API (C99).
 *
 * The flow: add ops to a graph, cut the graph into partitions, compile each
 * partition for concrete shapes, and execute it on a stream.
 *
 * Errors. Every call that can fail returns a status. After a failure,
 * kerf_last_error() names the cause, and the call has changed nothing.
 *
 * Ownership. Each kerf_*_create call, and each call that fills in a handle, is
 * paired with one kerf_*_destroy, which accepts NULL. Handles may be destroyed
 * in any order. Kerf copies the structs, arrays and strings that it is given.
 *
 * Threads. A handle may be passed as a const pointer by many threads at once.
 * A call that takes it as non-const needs it alone.
 *
 * Growth. Enums keep their values and only gain new ones. A struct that begins
 * with struct_size gains fields at its end: zero it, then set struct_size to
 * its sizeof. Zero is the default of every option, and NULL means all defaults.
 * Any other struct never changes.
 */
#ifndef KERF_KERF_H
#define KERF_KERF_H

#include <kerf/c/base.h>
#include <kerf/c/cache.h>
#include <kerf/c/engine.h>
#include <kerf/c/executable.h>
#include <kerf/c/explain.h>
#include <kerf/c/extract.h>
#include <kerf/c/graph.h>
#include <kerf/c/inspect.h>
#include <kerf/c/partition.h>
#include <kerf/c/pipeline.h>
#include <kerf/c/saved.h>
#include <kerf/c/state.h>

#endif /* KERF_KERF_H */
