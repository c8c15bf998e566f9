#include "level_zero/driver/programs.hpp"

#define CL_TARGET_OPENCL_VERSION 300
#include <CL/cl.h>

#include <array>
#include <cstdlib>
#include <fstream>
#include <map>
#include <stdexcept>
#include <utility>

#include "level_zero/driver/compiler.hpp"

namespace kerf::test_driver {
namespace {

void check(cl_int status, const std::string& action) {
  if (status == CL_SUCCESS) return;
  throw std::runtime_error("OpenCL error " + std::to_string(status) + ": cannot " + action);
}

struct Runtime {
  Runtime() {
    cl_platform_id platform = nullptr;
    check(clGetPlatformIDs(1, &platform, nullptr), "find a run time for the CPU");
    check(clGetDeviceIDs(platform, CL_DEVICE_TYPE_CPU, 1, &device, nullptr), "find the CPU");
    cl_int status = 0;
    context = clCreateContext(nullptr, 1, &device, nullptr, nullptr, &status);
    check(status, "create a context");
    queue = clCreateCommandQueueWithProperties(context, device, nullptr, &status);
    check(status, "create a queue");
  }

  cl_device_id device = nullptr;
  cl_context context = nullptr;
  cl_command_queue queue = nullptr;
};

const Runtime& runtime() {
  static const Runtime instance;
  return instance;
}

struct Deferred {
  KernelSource source;
  std::shared_ptr<CpuKernel> built;  // by its macros and its entry, as long as the process lives
};

void leave_for_machine_code(const KernelSource& kernel) {
  const char* folder = std::getenv("KERF_TEST_DRIVER_KERNELS");
  if (folder == nullptr) return;
  const std::string name = kernel.entry + "-" + std::to_string(kernel.macros.size()) + ".cl";
  if (!(std::ofstream(folder + ("/" + name)) << module_of({&kernel, 1}))) {
    throw std::runtime_error(std::string("cannot write to ") + folder);
  }
}

// The run time has sub-groups only in optimised code, which takes 20 times as long to build. This
// serves instead, since generated kernels shuffle only where their whole group does.
void shuffle_through_local_memory(KernelSource& kernel) {
  if (!kernel.uses_sub_groups()) return;
  kernel.helpers.emplace_back(R"(
HELPER u32 read_lane(LOCAL u32* lanes, u32 x, s32 lane) {
  lanes[THREAD] = x;
  BARRIER();
  x = lanes[THREAD / 16 * 16 + lane];
  BARRIER();
  return x;
}
#undef from_lane
#undef shuffle_xor
#define from_lane(x, lane) read_lane(lanes, x, lane)
#define shuffle_xor(x, mask) as_float(from_lane(as_uint(x), THREAD % 16 ^ (mask))))");
  kernel.text.insert(kernel.text.find('{') + 1, "SHARED(u32, lanes, 1024);");
}

// Those that use sub-groups are kept apart, since they alone need the optimiser.
void build_together(const std::vector<std::weak_ptr<Deferred>>& waiting) {
  const bool emulates = std::getenv("KERF_TEST_DRIVER_EMULATE_SUB_GROUPS") != nullptr;
  std::map<std::pair<std::string, bool>, std::map<CpuKernel*, KernelSource>> batches;
  for (const std::weak_ptr<Deferred>& each : waiting) {
    const std::shared_ptr<Deferred> kernel = each.lock();
    if (kernel == nullptr || kernel->built->handle != nullptr) continue;
    KernelSource source = kernel->source;
    leave_for_machine_code(source);
    if (emulates) shuffle_through_local_memory(source);
    batches[{source.macros, !emulates && source.uses_sub_groups()}][kernel->built.get()] = source;
  }
  for (const auto& [unused, batch] : batches) {
    std::vector<KernelSource> sources;
    for (const auto& [built, source] : batch) sources.push_back(source);
    const CpuProgram program(compile_to_spirv(module_of(sources)), true);
    for (const auto& [built, source] : batch) *built = program.kernel(source.entry.c_str())();
  }
}

// The first launch of a new kernel builds all the new ones that are alive.
LazyKernel defer(const KernelSource& source) {
  static auto* const known = new std::map<std::string, std::shared_ptr<CpuKernel>>;
  static auto* const waiting = new std::vector<std::weak_ptr<Deferred>>;
  std::shared_ptr<CpuKernel>& built = (*known)[source.macros + source.entry];
  if (built == nullptr) built = std::make_shared<CpuKernel>();
  const auto kernel = std::make_shared<Deferred>(source, built);
  waiting->push_back(kernel);
  return [kernel]() -> const CpuKernel& {
    if (kernel->built->handle == nullptr) build_together(std::exchange(*waiting, {}));
    if (kernel->built->handle == nullptr) build_together({kernel});  // its batch had failed
    return *kernel->built;
  };
}

}  // namespace

void CpuKernel::run(const std::vector<void*>& arguments, size_t groups) const {
  auto* kernel = static_cast<cl_kernel>(handle.get());
  for (uint32_t i = 0; i < argument_count; ++i) {
    check(clSetKernelArgSVMPointer(kernel, i, arguments[i]), "set an argument");
  }
  const size_t items = groups * group_size;
  check(clEnqueueNDRangeKernel(runtime().queue, kernel, 1, nullptr, &items, &group_size, 0, nullptr,
                               nullptr),
        "launch a kernel");
  check(clFinish(runtime().queue), "finish a kernel");
}

CpuProgram::CpuProgram(const std::string& bytes, bool is_spirv) {
  if (is_source(bytes)) {
    source_ = bytes;
    return;
  }
  const Runtime& cpu = runtime();
  const size_t size = bytes.size();
  const auto* data = reinterpret_cast<const unsigned char*>(bytes.data());
  cl_int status = 0;
  cl_program program = is_spirv ? clCreateProgramWithIL(cpu.context, data, size, &status)
                                : clCreateProgramWithBinary(cpu.context, 1, &cpu.device, &size,
                                                            &data, nullptr, &status);
  check(status, "read a program");
  handle_ = {program, clReleaseProgram};
  // The cases are small, so the build takes longer than the run. But unoptimised code has no
  // sub-groups in this run time, whatever size it requires.
  std::string options = "-cl-fp32-correctly-rounded-divide-sqrt";
  if (is_spirv && bytes.find("SPV_INTEL_subgroups") == std::string::npos) {
    options += " -cl-opt-disable";
  }
  status = clBuildProgram(program, 1, &cpu.device, options.c_str(), nullptr, nullptr);
  if (status == CL_SUCCESS) return;
  std::string log(1 << 16, '\0');
  clGetProgramBuildInfo(program, cpu.device, CL_PROGRAM_BUILD_LOG, log.size() - 1, log.data(),
                        nullptr);
  check(status, "build a program\n" + log.substr(0, log.find('\0')));
}

std::string CpuProgram::binary() const {
  if (handle_ == nullptr) return source_;
  auto* program = static_cast<cl_program>(handle_.get());
  size_t size = 0;
  check(clGetProgramInfo(program, CL_PROGRAM_BINARY_SIZES, sizeof(size), &size, nullptr),
        "size a binary");
  std::string bytes(size, '\0');
  char* data = bytes.data();
  check(clGetProgramInfo(program, CL_PROGRAM_BINARIES, sizeof(data), static_cast<void*>(&data),
                         nullptr),
        "read a binary");
  return bytes;
}

LazyKernel CpuProgram::kernel(const char* name) const {
  if (handle_ == nullptr) {
    for (const KernelSource& source : kernels_in(source_)) {
      if (source.entry == name) return defer(source);
    }
    throw std::runtime_error(std::string("cannot find ") + name);
  }
  cl_int status = 0;
  cl_kernel kernel = clCreateKernel(static_cast<cl_program>(handle_.get()), name, &status);
  check(status, std::string("find ") + name);
  CpuKernel result{{kernel, clReleaseKernel}};
  std::array<size_t, 3> group{};
  check(
      clGetKernelInfo(kernel, CL_KERNEL_NUM_ARGS, sizeof(cl_uint), &result.argument_count, nullptr),
      "count the arguments");
  check(clGetKernelWorkGroupInfo(kernel, runtime().device, CL_KERNEL_COMPILE_WORK_GROUP_SIZE,
                                 sizeof(group), group.data(), nullptr),
        "read the group size");
  check(clGetKernelWorkGroupInfo(kernel, runtime().device, CL_KERNEL_LOCAL_MEM_SIZE,
                                 sizeof(cl_ulong), &result.local_bytes, nullptr),
        "size the local memory");
  result.group_size = group[0];
  return [result]() -> const CpuKernel& { return result; };
}

}  // namespace kerf::test_driver
