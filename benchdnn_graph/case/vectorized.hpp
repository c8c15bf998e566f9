// Marks a function whose loops are worth compiling for each of several instruction sets.
#pragma once

// For a function that calls no constructor. ThreadSanitizer starts too late for the choice of one.
#if defined(__x86_64__) && !defined(__SANITIZE_THREAD__)
#define BENCHDNN_VECTORIZED_LEAF [[gnu::target_clones("avx512f", "fma", "default")]]
#else
#define BENCHDNN_VECTORIZED_LEAF
#endif

// Clang 22 leaves an inline constructor undefined if only such a function calls it.
#ifdef __clang__
#define BENCHDNN_VECTORIZED
#else
#define BENCHDNN_VECTORIZED BENCHDNN_VECTORIZED_LEAF
#endif
