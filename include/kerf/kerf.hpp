// Kerf's C++ API (C++17): header-only, over the C API, whose rules in kerf.h all apply.
//
// A failure throws kerf::error. Handles are values: a copy refers to the same object, and the
// last copy frees it. A default-constructed handle is null, except that a graph starts ready.
#ifndef KERF_KERF_HPP
#define KERF_KERF_HPP

#include <kerf/cpp/base.hpp>
#include <kerf/cpp/cache.hpp>
#include <kerf/cpp/engine.hpp>
#include <kerf/cpp/executable.hpp>
#include <kerf/cpp/explain.hpp>
#include <kerf/cpp/graph.hpp>
#include <kerf/cpp/inspect.hpp>
#include <kerf/cpp/op.hpp>
#include <kerf/cpp/pipeline.hpp>
#include <kerf/cpp/saved.hpp>
#include <kerf/cpp/state.hpp>

#endif  // KERF_KERF_HPP
