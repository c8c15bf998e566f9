// The words by which a plan is found: those of each port, then with several engines that of each
// port, then the symbols that the caller gave.
#pragma once

#include <cstdint>
#include <vector>

#include "interface/tensor.hpp"

namespace kerf::impl {

inline void append_port(const TensorFormat& format, std::vector<int64_t>& key) {
  key.push_back(static_cast<int64_t>(format.id));
  key.push_back(format.rank * kDataTypeCount + static_cast<int>(format.type));
  for (int i = 0; i < format.rank; ++i) {
    key.push_back(format.axes[i].dim);
    key.push_back(format.axes[i].stride);
  }
}

// A tensor that a run could be given has the words of its format.
inline void append_port(const LogicalTensor& tensor, std::vector<int64_t>& key) {
  if (tensor.is_complete() && tensor.layout != Layout::any) {
    return append_port(TensorFormat(tensor), key);
  }
  constexpr int64_t kStillOpen = -1;
  key.insert(key.end(),
             {static_cast<int64_t>(tensor.id), kStillOpen, tensor.rank(), tensor.strides.rank(),
              static_cast<int64_t>(tensor.type), static_cast<int64_t>(tensor.layout),
              static_cast<int64_t>(tensor.layout_id)});
  key.insert(key.end(), tensor.dims.begin(), tensor.dims.end());
  key.insert(key.end(), tensor.strides.begin(), tensor.strides.end());
}

}  // namespace kerf::impl
