/* Symbolic sizes. Part of <kerf/kerf.h>. */
#ifndef KERF_C_SIZE_H
#define KERF_C_SIZE_H

#include <kerf/c/base.h>

#ifdef __cplusplus
extern "C" {
#endif

/* A symbolic size is a reserved negative number, valid until the process ends. It may stand for a
 * dim, or for a size in an attribute such as a reshape's `shape`. Never do arithmetic on it.
 * Symbols of one name are one symbol, to which every range that a graph gives it applies. */

#define KERF_UNBOUNDED INT64_MAX

/* The name is an ASCII identifier. The range includes both ends, and begins at 0 or more. */
KERF_API kerf_status kerf_size_from_symbol(int64_t* size, const char* name, int64_t lowest,
                                           int64_t highest);
/* Reads a formula of numbers, symbols, brackets, + - * / % and min(a,b) and max(a,b), such as
 * "2*seq[1..512]+1". Division rounds down. A formula without symbols gives its number. */
KERF_API kerf_status kerf_size_from_text(int64_t* size, const char* text);
/* The formula, valid until the process ends, or NULL if the size is not symbolic. */
KERF_API kerf_status kerf_size_get_text(int64_t size, const char** text);

typedef struct kerf_symbol {
  const char* name;
  int64_t lowest;
  int64_t highest;
} kerf_symbol;

typedef struct kerf_symbol_value {
  const char* name;
  int64_t value;
} kerf_symbol_value;

#ifdef __cplusplus
}
#endif

#endif /* KERF_C_SIZE_H */
