#include "onednn/trial.hpp"

#include <algorithm>
#include <cmath>
#include <cstdlib>
#include <random>

#include "backend/cpu/cpu_backend.hpp"
#include "backend/cpu/isa.hpp"
#include "compiler/allocator.hpp"
#include "compiler/pipeline.hpp"

namespace kerf::impl {

Setting::Setting(const char* name, const char* value) : name_(name) {
  if (const char* previous = std::getenv(name)) previous_ = previous;
  setenv(name, value, 1);
}

Setting::~Setting() { previous_ ? setenv(name_, previous_->c_str(), 1) : unsetenv(name_); }

Trial::Trial(const Sketch& sketch, const char* kernels, int threads)
    : written_(sketch.program), scheduled_(sketch.program), inputs_(allocate_memory(written_)) {
  const Setting choice("KERF_CPU_KERNELS", kernels);
  optimize(scheduled_, cpu_backend(), true);
  jobs_ = cpu_backend().schedule(scheduled_, {.threads = threads});

  std::mt19937 random(1);
  for (size_t id = 0; id < inputs_.size(); ++id) {
    const Buffer& buffer = written_.buffers[id];
    if (buffer.role != BufferRole::input) continue;
    const bool is_real = is_floating(buffer.type);
    const IntegerRange range = is_real ? IntegerRange{-8, 8} : range_of(buffer.type);
    std::uniform_int_distribution<int64_t> number(range.lowest, range.highest);
    for (int64_t i = 0; i < buffer.elements; ++i) {
      store_element(inputs_[id].data(), buffer.type, i,
                    static_cast<double>(number(random)) / (is_real ? 4 : 1));
    }
  }
}

void Trial::set(const View& input, int64_t element, double value) {
  store_element(inputs_[input.buffer].data(), input.type, element, value);
}

std::string Trial::fault(double tolerance) const {
  Memory expected = inputs_;
  interpret(written_, expected);

  Memory initial = allocate_memory(scheduled_);
  std::vector<Block> blocks;
  std::vector<std::byte*> table;
  for (size_t id = 0; id < initial.size(); ++id) {
    const auto& bytes =
        scheduled_.buffers[id].role == BufferRole::input ? inputs_[id] : initial[id];
    table.push_back(blocks.emplace_back(host_allocator(), bytes.size()).data());
    std::ranges::copy(bytes, table.back());
  }
  for (const Job& job : jobs_) {
    const Block workspace(host_allocator(), job.workspace_bytes);
    std::fill_n(workspace.data(), job.workspace_bytes, std::byte{0xFF});
    job.step->run({table.data(), workspace.data()});
  }

  for (size_t id = 0; id < expected.size(); ++id) {
    const Buffer& buffer = written_.buffers[id];
    for (int64_t i = 0; buffer.role == BufferRole::output && i < buffer.elements; ++i) {
      const double want = load_element(expected[id].data(), buffer.type, i);
      const double got = load_element(table[id], buffer.type, i);
      if (want == got || std::abs(want - got) <= tolerance) continue;
      if (std::isnan(want) && std::isnan(got)) continue;
      return concat("element ", i, " is ", got, ", not ", want, ", from", kernels());
    }
  }
  return {};
}

std::string Trial::kernels() const {
  std::string text;
  for (const Job& job : jobs_) text += "\n" + job.kernel;
  return text;
}

void OnednnTest::SetUp() {
  if (cpu::allowed_isa() < cpu::Isa::avx512_vnni) {
    GTEST_SKIP() << "oneDNN's 8-bit kernels need AVX-512 with VNNI";
  }
}

testing::AssertionResult is_right_on_onednn(const Trial& trial, double tolerance) {
  if (!trial.runs_onednn()) return testing::AssertionFailure() << "ran" << trial.kernels();
  const std::string fault = trial.fault(tolerance);
  return fault.empty() ? testing::AssertionSuccess() : testing::AssertionFailure() << fault;
}

Window square_window(int rank, int64_t kernel, int64_t stride, int64_t pad, int64_t dilation) {
  return {Dims(rank, kernel), Dims(rank, stride), Dims(rank, dilation), Dims(rank, pad),
          Dims(rank, pad)};
}

Dims space_under(const View& source, const Window& window, int64_t channels) {
  Dims space = source.dims;
  space.back() = channels;
  for (int i = 0; i < window.kernel.rank(); ++i) {
    const int64_t padded = source.dims[1 + i] + window.pads_begin[i] + window.pads_end[i];
    space[1 + i] =
        (padded - (window.kernel[i] - 1) * window.dilations[i] - 1) / window.strides[i] + 1;
  }
  return space;
}

View convolve(Sketch& sketch, const View& source, const View& weights, const Window& window) {
  const int64_t groups = source.dims.back() / weights.dims.end()[-2];
  return sketch.builder.convolution(source, weights, nullptr, window, groups,
                                    space_under(source, window, weights.dims.back()),
                                    DataType::f32);
}

}  // namespace kerf::impl
