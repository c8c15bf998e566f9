#include "backend/gpu/codegen/dialect.hpp"

#include <array>
#include <ranges>

#include "backend/gpu/codegen/text.hpp"

namespace kerf::impl::gpu {
namespace {

constexpr std::string_view kCudaBase = R"(typedef long long s64;
typedef unsigned long long u64;
#define KERNEL(threads) extern "C" __global__ void __launch_bounds__(threads)
#define HELPER static __device__ __forceinline__
#define GLOBAL
#define LOCAL
#define RESTRICT __restrict__
#ifdef __CUDACC__
#define SHARED(type, name, count) __shared__ __align__(16) type name[count]
#endif
#define TABLE static const
#define THREAD ((s32)threadIdx.x)
#define BLOCK blockIdx.x
#define BARRIER() __syncthreads()
#define shuffle_xor(x, mask) __shfl_xor_sync(0xffffffffu, x, mask)
#define as_float(x) __uint_as_float(x)
#define as_uint(x) __float_as_uint(x)
#define clz(x) __clz(x)
#define mul_hi(a, b) __umulhi(a, b)
#define unfused_product(a, b) __fmul_rn(a, b)
)";

// The blank is for the attribute that asks for sub-groups.
constexpr std::string_view kOpenClBase = R"(#pragma OPENCL FP_CONTRACT OFF
typedef long s64;
typedef ulong u64;
#define KERNEL(threads) __kernel __attribute__((reqd_work_group_size(threads, 1, 1))) $ void
#define HELPER static inline __attribute__((always_inline))
#define GLOBAL __global
#define LOCAL __local
#define RESTRICT restrict
#define SHARED(type, name, count) __local type name[count] __attribute__((aligned(16)))
#define TABLE __constant
#define THREAD ((s32)get_local_id(0))
#define BLOCK get_group_id(0)
#define BARRIER() barrier(CLK_LOCAL_MEM_FENCE)
#define shuffle_xor(x, mask) intel_sub_group_shuffle_xor(x, (u32)(mask))
#define from_lane(x, lane) intel_sub_group_shuffle(x, (u32)(lane))
#define unfused_product(a, b) ((a) * (b))
)";

constexpr std::string_view kCommonBase = R"(typedef unsigned char u8;
typedef unsigned short u16;
typedef int s32;
typedef unsigned int u32;
#define UNROLL _Pragma("unroll")
#define ROLLED _Pragma("unroll 1")
#define INFINITE as_float(0x7f800000u)
)";

struct Helper {
  std::string signature;
  std::string body;  // for every dialect, or else for OpenCL alone
  // Only NVIDIA's compiler sees this, so that another can run the source with a twin of its own.
  std::string cuda_body;

  std::string_view call() const {
    const size_t end = signature.find('(');
    const size_t begin = signature.rfind(' ', end) + 1;
    return std::string_view(signature).substr(begin, end + 1 - begin);
  }
};

// load_128, store_shared_32 and so on move aligned bits between memory and words in registers.
void add_moves(std::vector<Helper>& helpers) {
  struct Move {
    int bits;
    const char *type, *unpack, *pack;
  };
  constexpr std::array kMoves{
      Move{8, "u8", "r[0] = v;", "v = (u8)r[0];"}, Move{16, "u16", "r[0] = v;", "v = (u16)r[0];"},
      Move{32, "u32", "r[0] = v;", "v = r[0];"},
      Move{64, "uint2", "r[0] = v.x; r[1] = v.y;", "v.x = r[0]; v.y = r[1];"},
      Move{128, "uint4", "r[0] = v.x; r[1] = v.y; r[2] = v.z; r[3] = v.w;",
           "v.x = r[0]; v.y = r[1]; v.z = r[2]; v.w = r[3];"}};
  for (const auto& [infix, space] : {std::pair("", "GLOBAL"), std::pair("shared_", "LOCAL")}) {
    for (const Move& move : kMoves) {
      const std::string load =
          fill("const $ v = *($ const $*)p; $", move.type, space, move.type, move.unpack);
      const std::string store =
          fill("$ v; $ *($ $*)p = v;", move.type, move.pack, space, move.type);
      helpers.push_back(
          {fill("void load_$$(u32* r, $ const void* p)", infix, move.bits, space), load, load});
      helpers.push_back(
          {fill("void store_$$($ void* p, const u32* r)", infix, move.bits, space), store, store});
    }
  }
  // No other thread may write the byte's other half meanwhile: see Writer::finish.
  const std::string nibble = "*p = (u8)((*p & 0xf0u >> 4 * half_byte) | x << 4 * half_byte);";
  helpers.push_back({"void store_nibble(GLOBAL u8* p, s32 half_byte, u32 x)", nibble, nibble});
}

// Decoders ignore the bits above their element, and encoders clear them.
void add_conversions(std::vector<Helper>& helpers) {
  helpers.insert(
      helpers.end(),
      {{"float decode_bf16(u32 x)", "return as_float(x << 16);"},
       {"u32 encode_bf16(float x)",
        "const u32 b = as_uint(x); return x != x ? 0x7fffu : (b + 0x7fffu + (b >> 16 & 1)) >> 16;",
        R"(u16 h; asm("cvt.rn.bf16.f32 %0, %1;" : "=h"(h) : "f"(x)); return h;)"},
       {"u32 encode_two_bf16(float low, float high)",
        "return encode_bf16(low) | encode_bf16(high) << 16;",
        R"(u32 r; asm("cvt.rn.bf16x2.f32 %0, %1, %2;" : "=r"(r) : "f"(high), "f"(low)); return r;)"},
       {"float decode_f16(u32 x)", "const u16 h = (u16)x; return vload_half(0, (const half*)&h);",
        R"(float r; asm("cvt.f32.f16 %0, %1;" : "=f"(r) : "h"((u16)x)); return r;)"},
       {"u32 encode_f16(float x)",
        "u16 h; vstore_half_rte(x, 0, (half*)&h); return x != x ? 0x7fffu : h;",
        R"(u16 h; asm("cvt.rn.f16.f32 %0, %1;" : "=h"(h) : "f"(x)); return h;)"},
       {"u32 encode_two_f16(float low, float high)",
        "return encode_f16(low) | encode_f16(high) << 16;",
        R"(u32 r; asm("cvt.rn.f16x2.f32 %0, %1, %2;" : "=r"(r) : "f"(high), "f"(low)); return r;)"},
       {"float decode_f8_e5m2(u32 x)", "return decode_f16(x << 8);"},
       {"u32 encode_f8_e5m2(float x)", "return encode_f16(x) >> 8;"},
       // An e4m3's bits, placed in an f16, read as its value divided by 256.
       {"float decode_f8_e4m3(u32 x)",
        "return decode_f16((x & 127) == 127 ? 0x7fffu : (x & 127) << 7 | (x & 128) << 8) * "
        "256.0f;"},
       {"u32 encode_f8_e4m3(float x)",
        "const u32 h = encode_f16(x * 0x1p-8f); return (h >> 7 & 127) | (h >> 8 & 128);"},
       // Adding a power of two whose last place is that of the f8 rounds to nearest even.
       {"float round_to_f8(float x, float smallest, float shift, float largest, u32 beyond)",
        R"(const float size = fmin(fabs(x), 65536.0f);
  const float shifter = fmax(as_float(as_uint(size) & 0x7f800000u), smallest) * shift;
  const float rounded = (size + shifter) - shifter;
  return x != x ? x : copysign(rounded > largest ? as_float(beyond) : rounded, x);)"},
       // The conversion instruction is slow. In the fraction of 2^23, bits count whole numbers.
       {"float decode_byte(u32 x, u32 sign, float zero)",
        "return as_float((x & 255) ^ (0x4b000000u | sign)) - (0x1p23f + (float)sign + zero);"},
       // The same, with a power of two that lets the nibble stay where it is.
       {"float decode_nibble(u32 x, s32 place, u32 sign, float zero)",
        R"(const s32 shift = place % 4 * 4;
  const u32 pattern = (u32)(150 - shift) << 23 | sign << shift;
  return as_float((x >> place / 4 * 16 & 15u << shift) ^ pattern) - (as_float(pattern) + zero);)"}});
}

void add_arithmetic(std::vector<Helper>& helpers) {
  helpers.insert(
      helpers.end(),
      {{"float larger(float a, float b)", "return a > b || a != a ? a : b;",
        R"(float r; asm("max.NaN.f32 %0, %1, %2;" : "=f"(r) : "f"(a), "f"(b)); return r;)"},
       {"float smaller(float a, float b)", "return a < b || a != a ? a : b;",
        R"(float r; asm("min.NaN.f32 %0, %1, %2;" : "=f"(r) : "f"(a), "f"(b)); return r;)"},
       // Within an ulp. An exact division would keep 16-bit activations below the memory's speed.
       {"float quick_reciprocal(float x)", "return 1.0f / x;",
        R"(float r; asm("rcp.approx.ftz.f32 %0, %1;" : "=f"(r) : "f"(x)); return r;)"},
       {"float sigmoid(float x)", "return quick_reciprocal(1.0f + exp(-x));"},
       {"float gelu_erf(float x)",
        "return unfused_product(0.5f * x, 1.0f + erf(x * 0.707106781f));"},
       // (1 + tanh(u)) / 2 is sigmoid(2 u).
       {"float gelu_tanh(float x)",
        "return unfused_product(x, sigmoid(x * fma(x * x, 0.0713548163f, 1.59576912f)));"},
       {"float round_into(float x, float low, float high)",
        "return x != x ? 0.0f : fmin(fmax(rint(x), low), high);"},
       {"s64 to_integer(float x)",
        R"(const s64 highest = 0x7fffffffffffffff;
  return x != x ? 0 : x >= 0x1p63f ? highest : x <= -0x1p63f ? -highest - 1 : (s64)x;)"},
       {"s64 integer_quotient(s64 a, s64 b)",
        "return b == 0 ? 0 : b == -1 ? (s64)(0 - (u64)a) : a / b;"},
       {"s64 integer_remainder(s64 a, s64 b)", "return b == 0 || b == -1 ? 0 : a % b;"},
       {"s64 integer_power(s64 a, s64 b)",
        R"(if (b < 0 && a != 1 && a != -1) return 0;
  u64 result = 1, square = (u64)a;
  for (u64 rest = (u64)b; rest != 0; rest >>= 1, square *= square) {
    if (rest & 1) result *= square;
  }
  return (s64)result;)"},
       // Four neighbouring indices share the rounds, which the compiler then does once.
       {"float philox(u64 seed, u64 offset, u64 index)",
        R"(const u32 block = (u32)index & ~3u;
  const bool old = offset == 0;
  u32 a = old ? block : (u32)offset, b = old ? block + 1 : (u32)(offset >> 32);
  u32 c = block, d = old ? block + 3 : (u32)(index >> 32);
  u32 key0 = (u32)seed, key1 = old ? key0 : (u32)(seed >> 32);
  UNROLL for (s32 i = 0; i < 10; ++i, key0 += 0x9e3779b9u, key1 += 0xbb67ae85u) {
    const u32 next_a = mul_hi(c, 0xcd9e8d57u) ^ b ^ key0, next_c = mul_hi(a, 0xd2511f53u) ^ d ^ key1;
    b = c * 0xcd9e8d57u; d = a * 0xd2511f53u; a = next_a; c = next_c;
  }
  const u32 choice = old ? 2 : (u32)index & 3;
  const u32 word = choice == 0 ? a : choice == 1 ? b : choice == 2 ? c : d;
  const s32 dropped = 8 - (s32)clz(word | 0xffffffu);
  return (float)(word >> dropped << dropped);)"}});
}

// A warp's share of four 8 x 8 matrices of 16-bit numbers, and their 16 x 8 x 16 product.
void add_matrix_units(std::vector<Helper>& helpers) {
  for (const auto& [name, modifier] : {std::pair("", ""), std::pair("_transposed", ".trans")}) {
    helpers.push_back({fill("void load_matrices$(u32* r, const void* row)", name), "",
                       fill(R"(asm volatile("ldmatrix.sync.aligned.m8n8.x4$.shared.b16 "
    "{%0, %1, %2, %3}, [%4];" : "=r"(r[0]), "=r"(r[1]), "=r"(r[2]), "=r"(r[3])
    : "r"((u32)__cvta_generic_to_shared(row)) : "memory");)",
                            modifier)});
  }
  for (const char* type : {"bf16", "f16"}) {
    helpers.push_back({fill("void multiply_matrices_$(float* c, const u32* a, const u32* b)", type),
                       "",
                       fill(R"(asm volatile("mma.sync.aligned.m16n8k16.row.col.f32.$.$.f32 "
    "{%0, %1, %2, %3}, {%4, %5, %6, %7}, {%8, %9}, {%0, %1, %2, %3};"
    : "+f"(c[0]), "+f"(c[1]), "+f"(c[2]), "+f"(c[3])
    : "r"(a[0]), "r"(a[1]), "r"(a[2]), "r"(a[3]), "r"(b[0]), "r"(b[1]));)",
                            type, type)});
  }
}

// Each calls only those before it.
std::vector<Helper> all_helpers() {
  std::vector<Helper> helpers;
  add_moves(helpers);
  add_conversions(helpers);
  add_arithmetic(helpers);
  add_matrix_units(helpers);
  return helpers;
}

}  // namespace

std::string prelude(std::string_view kernels, const DeviceTraits& device) {
  // Never destroyed, so that Kerf still works in the destructors of the caller's static objects.
  static const auto* const helpers = new std::vector<Helper>(all_helpers());
  const bool cuda = device.dialect == Dialect::cuda;
  std::string used;
  for (const Helper& helper : std::views::reverse(*helpers)) {
    if (kernels.find(helper.call()) == std::string::npos &&
        used.find(helper.call()) == std::string::npos) {
      continue;
    }
    const bool native = cuda && !helper.cuda_body.empty();
    const std::string text =
        fill("HELPER $ {\n  $\n}\n", helper.signature, native ? helper.cuda_body : helper.body);
    used.insert(0, native ? fill("#ifdef __CUDACC__\n$#endif\n", text) : text);
  }
  const std::string sub_groups =
      device.warp_size > 1 ? fill("__attribute__((intel_reqd_sub_group_size($)))", device.warp_size)
                           : "";
  return concat(cuda ? std::string(kCudaBase) : fill(kOpenClBase, sub_groups), kCommonBase, used);
}

}  // namespace kerf::impl::gpu
