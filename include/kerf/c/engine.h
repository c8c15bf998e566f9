/* Devices, their queues and their memory. Part of <kerf/kerf.h>. */
#ifndef KERF_C_ENGINE_H
#define KERF_C_ENGINE_H

#include <kerf/c/base.h>

#ifdef __cplusplus
extern "C" {
#endif

/* ---- Engines, allocators, streams and tensors --------------------------- */

typedef struct kerf_engine kerf_engine;
typedef struct kerf_stream kerf_stream;
typedef struct kerf_event kerf_event;
typedef struct kerf_tensor kerf_tensor;

/* Supplies an engine's scratch, packed constants and library-owned tensors. Any
 * thread may call it, until the engine and all that was made with it are destroyed.
 * Its functions must not call Kerf, or wait for a thread that does. On a GPU it gives
 * device memory that no queued work uses, and gets a block back once that holds again. */
typedef struct kerf_allocator {
  size_t struct_size;
  void* context;
  /* Returns NULL on failure. */
  void* (*allocate)(void* context, size_t bytes, size_t alignment);
  void (*deallocate)(void* context, void* data, size_t bytes);
} kerf_allocator;

typedef struct kerf_engine_options {
  size_t struct_size;
  size_t device_index;
  const kerf_allocator* allocator; /* NULL: Kerf's own */
  /* For Level Zero: a ze_context_handle_t that lives as long as the process. NULL: Kerf's own. */
  void* native_context;
} kerf_engine_options;

/* Zero where this build or this machine has no such device. */
KERF_API kerf_status kerf_engine_get_device_count(kerf_engine_kind kind, size_t* count);

/* Its strings are valid until the process ends. */
typedef struct kerf_device_info {
  size_t struct_size;
  const char* name;
  const char* architecture; /* what kernels are made for, such as "sm_90" */
  size_t memory_bytes;
  size_t compute_units;      /* processors, or a GPU's multiprocessors */
  int32_t reads_host_memory; /* not 0: its tensors may also wrap what malloc gives */
  uint32_t reserved;
} kerf_device_info;

KERF_API kerf_status kerf_engine_get_device_info(kerf_engine_kind kind, size_t device_index,
                                                 kerf_device_info* info);
/* Engines of one device and context may share tensors, streams and compiled partitions. */
KERF_API kerf_status kerf_engine_create(kerf_engine** engine, kerf_engine_kind kind,
                                        const kerf_engine_options* options);
KERF_API void kerf_engine_destroy(kerf_engine* engine);
KERF_API kerf_status kerf_engine_get_kind(const kerf_engine* engine, kerf_engine_kind* kind);

typedef enum kerf_native_stream_kind {
  KERF_NATIVE_STREAM_NONE = 0, /* Kerf makes the stream */
  /* A CUstream or cudaStream_t of the device's primary context. NULL is the default stream. */
  KERF_NATIVE_STREAM_CUDA = 1,
  /* A ze_command_queue_handle_t of the engine's context and of its device's first compute group. */
  KERF_NATIVE_STREAM_LEVEL_ZERO_QUEUE = 2,
  /* An immediate ze_command_list_handle_t of the engine's context and device. */
  KERF_NATIVE_STREAM_LEVEL_ZERO_COMMAND_LIST = 3,
  KERF_NATIVE_STREAM_MAX_ENUM = 0x7fffffff
} kerf_native_stream_kind;

typedef struct kerf_stream_options {
  size_t struct_size;
  kerf_native_stream_kind native_kind;
  /* Launches each step by itself, even where a large partition's addresses repeat. */
  int32_t disable_replay;
  void* native; /* stays the caller's, and outlives every call that is given the stream */
} kerf_stream_options;

/* A stream runs its work in order. Use one for each thread that executes. The CPU's runs
 * it before the call returns. A GPU's only queues it, and that work is done even if the
 * stream is destroyed; on Level Zero, destroying it waits. */
KERF_API kerf_status kerf_stream_create(kerf_stream** stream, const kerf_engine* engine,
                                        const kerf_stream_options* options);
KERF_API void kerf_stream_destroy(kerf_stream* stream);
KERF_API kerf_status kerf_stream_wait(kerf_stream* stream);
/* A CUstream on CUDA; on Level Zero the queue, or the list that was given; NULL on the CPU.
 * Kerf does not know of work that the caller queues on it. */
KERF_API kerf_status kerf_stream_get_native(const kerf_stream* stream, void** native);

typedef struct kerf_event_options {
  size_t struct_size;
  int32_t timed;     /* allows kerf_event_get_elapsed, and costs more on a GPU */
  uint32_t reserved; /* zero */
} kerf_event_options;

/* An event is a point in a stream's work. One that was never recorded is reached. */
KERF_API kerf_status kerf_event_create(kerf_event** event, const kerf_engine* engine,
                                       const kerf_event_options* options);
KERF_API void kerf_event_destroy(kerf_event* event);
/* Moves the event to the end of what a stream of its device has queued. */
KERF_API kerf_status kerf_stream_record_event(kerf_stream* stream, kerf_event* event);
/* Makes the stream's later work wait for the event as it is now. The event may be of any
 * engine; for one of another kind, it is the calling thread that waits. */
KERF_API kerf_status kerf_stream_wait_event(kerf_stream* stream, const kerf_event* event);
KERF_API kerf_status kerf_event_is_reached(const kerf_event* event, int* reached);
KERF_API kerf_status kerf_event_wait(const kerf_event* event);
/* Waits for two timed and recorded events of one device. */
KERF_API kerf_status kerf_event_get_elapsed(const kerf_event* start, const kerf_event* end,
                                            double* seconds);
/* A CUevent on CUDA, NULL on the CPU. On Level Zero, the ze_event_handle_t of the latest record:
 * NULL before the first, and valid until the next. */
KERF_API kerf_status kerf_event_get_native(const kerf_event* event, void** native);

/* Wraps the caller's memory, which must be aligned to one element and outlive the
 * work that uses it. `data` may be NULL for an empty tensor, or until it is set.
 * On a GPU it is a device pointer, but for a host scalar. */
KERF_API kerf_status kerf_tensor_create(kerf_tensor** tensor, const kerf_logical_tensor* logical,
                                        const kerf_engine* engine, void* data);
/* Takes uninitialised memory from the engine's allocator, and frees it with the tensor. */
KERF_API kerf_status kerf_tensor_allocate(kerf_tensor** tensor, const kerf_logical_tensor* logical,
                                          const kerf_engine* engine);
KERF_API void kerf_tensor_destroy(kerf_tensor* tensor);
KERF_API kerf_status kerf_tensor_get_data(const kerf_tensor* tensor, void** data);
KERF_API kerf_status kerf_tensor_set_data(kerf_tensor* tensor, void* data);
KERF_API kerf_status kerf_tensor_get_logical_tensor(const kerf_tensor* tensor,
                                                    kerf_logical_tensor* logical);
/* Queues a copy of all the bytes from the first element to the last. The tensors have one
 * type, dims and layout and do not overlap. Each is of the CPU or of the stream's kind of
 * engine. A copy into a constant does what kerf_constant_cache_invalidate does. */
KERF_API kerf_status kerf_stream_copy(kerf_stream* stream, const kerf_tensor* destination,
                                      const kerf_tensor* source);

#ifdef __cplusplus
}
#endif

#endif /* KERF_C_ENGINE_H */
