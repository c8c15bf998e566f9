/* Executables in files and buffers. Part of <kerf/kerf.h>.
 *
 * A saved model's portable part is its graph, its options and its bound constants. That opens on
 * any machine and in every later release. Its cache is packed weights and device binaries, which
 * are made again where the machine, Kerf or a library differs. */
#ifndef KERF_C_SAVED_H
#define KERF_C_SAVED_H

#include <kerf/c/executable.h>

#ifdef __cplusplus
extern "C" {
#endif

typedef struct kerf_save_options {
  size_t struct_size;
  int32_t portable_only; /* not 0: no cache, so the file is smaller and its first run slower */
  uint32_t reserved;     /* zero */
} kerf_save_options;

/* Replaces the file in one step: after a failure or a crash, the old one is whole. The cache is for
 * the plans that the executable has now. To save one op, make an executable of its partition. */
KERF_API kerf_status kerf_executable_save(const kerf_executable* executable, const char* path,
                                          const kerf_save_options* options);
/* The same bytes. The caller destroys the blob. */
KERF_API kerf_status kerf_executable_save_to_blob(const kerf_executable* executable,
                                                  const kerf_save_options* options,
                                                  kerf_blob** blob);

typedef struct kerf_saved_model kerf_saved_model;

typedef enum kerf_open_mode {
  KERF_OPEN_AUTOMATIC = 0, /* maps a file, and copies a buffer */
  KERF_OPEN_COPY = 1,      /* the file or buffer may then change or go */
  /* Maps a file, or uses a buffer that is aligned to 64 bytes where it is. Its bytes must stay as
   * they are while the model or anything loaded from it lives. A file may still be removed or
   * replaced by another, as kerf_executable_save does. */
  KERF_OPEN_IN_PLACE = 2,
  KERF_OPEN_MAX_ENUM = 0x7fffffff
} kerf_open_mode;

typedef struct kerf_open_options {
  size_t struct_size;
  kerf_open_mode mode;
  uint32_t reserved; /* zero */
} kerf_open_options;

/* Both check every byte. Truncated or corrupt data is KERF_INVALID_FORMAT, and a format that is
 * newer than this library is KERF_UNSUPPORTED. */
KERF_API kerf_status kerf_saved_model_open(kerf_saved_model** model, const char* path,
                                           const kerf_open_options* options);
KERF_API kerf_status kerf_saved_model_open_buffer(kerf_saved_model** model, const void* data,
                                                  size_t size, const kerf_open_options* options);
KERF_API void kerf_saved_model_destroy(kerf_saved_model* model);

/* Every pointer in it is valid while the model's handle lives. */
typedef struct kerf_saved_model_info {
  size_t struct_size;
  uint32_t format_version;
  kerf_engine_kind engine_kind; /* that it was compiled for; it loads on any */
  const char* saved_by;         /* as kerf_version gave it */
  size_t constant_count;
  const kerf_logical_tensor* constants;
  const void* const* constant_data; /* in host memory, one for each constant */
} kerf_saved_model_info;

KERF_API kerf_status kerf_saved_model_get_info(const kerf_saved_model* model,
                                               kerf_saved_model_info* info);
/* Gives a new handle, which the caller destroys. */
KERF_API kerf_status kerf_saved_model_get_graph(const kerf_saved_model* model, kerf_graph** graph);
/* 1 if loading it on this engine now would use its cache. */
KERF_API kerf_status kerf_saved_model_has_cache_for(const kerf_saved_model* model,
                                                    const kerf_engine* engine, int* usable);

typedef struct kerf_load_options {
  size_t struct_size;
  const kerf_op_callbacks* callbacks; /* which a file cannot hold */
  /* Its pins replace the saved ones of the same ops, and a minimum other than 0 the saved one. A
   * saved pin names the nth engine of a kind, and loading fails if there is none. */
  const kerf_placement* placement;
  int32_t drop_saved_pins;
  uint32_t reserved; /* zero */
} kerf_load_options;

/* Gives an executable with the ports, taps and symbols of the one that was saved. */
KERF_API kerf_status kerf_executable_load(kerf_executable** executable,
                                          const kerf_saved_model* model, const kerf_engine* engine,
                                          const kerf_load_options* options);

#ifdef __cplusplus
}
#endif

#endif /* KERF_C_SAVED_H */
