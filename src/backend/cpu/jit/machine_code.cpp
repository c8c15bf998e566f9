#include "backend/cpu/jit/machine_code.hpp"

#include <sys/mman.h>

#include <algorithm>
#include <bit>

#ifdef __x86_64__
#define XBYAK_NO_OP_NAMES
#include <xbyak/xbyak.h>
#endif

namespace kerf::impl::cpu::jit {

bool is_addressable(DataType type) {
  return type == DataType::f32 || type == DataType::bf16 || type == DataType::f16 ||
         type == DataType::s8 || type == DataType::u8;
}

#ifdef __x86_64__
namespace {

using Xbyak::Address;
using Xbyak::Label;
using Xbyak::Reg64;
using Xbyak::Zmm;

constexpr int kVectorBytes = 64;

size_t code_size_bound(const RowProgram& program, size_t ports) {
  constexpr size_t kBytesPerOperation = 48;
  size_t operations = 64 + 2 * ports;
  for (const Section& section : program.sections) {
    const size_t copies = section.is_loop ? 2 * static_cast<size_t>(section.copies) + 1 : 1;
    operations += (section.body.operations().size() + (section.is_loop ? ports + 4 : 0)) * copies;
  }
  return round_up(static_cast<int64_t>(operations * kBytesPerOperation), 4096);
}

// Xbyak's own allocator loses its pages if it then fails to list them. Nor is a shortage that may
// pass a reason to keep a plan without generated code.
class CodePages : public Xbyak::Allocator {
  uint8_t* alloc(size_t bytes) override {
    void* pages = mmap(nullptr, bytes, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    if (pages == MAP_FAILED) throw std::bad_alloc();
    bytes_ = bytes;
    return static_cast<uint8_t*>(pages);
  }
  void free(uint8_t* pages) override { munmap(pages, bytes_); }

  size_t bytes_ = 0;
};

// A base, so that it outlives the generator.
struct WithCodePages {
  CodePages pages;
};

// rsi counts the rows, rdx has the columns, r8 the column at hand, rcx the scratch and r9 the
// constants; rax and rdi are spare. k1 masks a row's tail and k3 its first lane.
class Assembler final : private WithCodePages, public Xbyak::CodeGenerator {
 public:
  Assembler(const RowProgram& program, const std::vector<Port>& ports, size_t first_output,
            const ScratchMap& scratch, bool streams)
      : CodeGenerator(code_size_bound(program, ports.size()), Xbyak::DontSetProtectRWE, &pages),
        ports_(ports),
        first_output_(first_output),
        scratch_(scratch),
        streams_(streams) {
    setDefaultJmpNEAR(true);
    Label constants;
    Label next_row;
    enter();
    lea(r9, ptr[rip + constants]);
    L(next_row);
    bool has_reduced = false;
    for (const Section& section : program.sections) {
      section_ = &section;
      if (!section.is_loop) {
        emit_body(1, Mode::first_lane);
      } else if (!section.body.operations().empty()) {
        emit_loop(has_reduced && section.identities.empty());
        has_reduced |= !section.identities.empty();
      }
    }
    advance_rows();
    dec(rsi);
    jnz(next_row);
    for (size_t i = kPointerRegisters; i-- > 0;) pop(pointer_registers_[i]);
    vzeroupper();
    ret();
    align(4);
    L(constants);
    for (const uint32_t bits : constants_) dd(bits);
    setProtectModeRE();
  }

 private:
  enum class Mode : uint8_t { whole, streamed, tail, first_lane };
  static constexpr size_t kPointerRegisters = 8;

  int element_size(size_t port) const { return bits_of(ports_[port].access.type) / 8; }
  bool is_contiguous(size_t port) const { return ports_[port].access.col_stride != 0; }
  bool is_streamed(size_t port) const {
    return streams_ && port >= first_output_ && is_contiguous(port);
  }
  Address table_entry(size_t port) const {
    return qword[rcx + static_cast<size_t>(scratch_.pointers) + 8 * port];
  }

  void enter() {
    for (const Reg64& saved : pointer_registers_) push(saved);
    register_of_.assign(ports_.size(), -1);
    int taken = 0;
    for (size_t port = 0; port < ports_.size(); ++port) {
      if (is_contiguous(port) && taken < static_cast<int>(kPointerRegisters))
        register_of_[port] = taken++;
      const Reg64& pointer = register_of_[port] >= 0 ? pointer_registers_[register_of_[port]] : r8;
      mov(pointer, qword[rdi + port * sizeof(Position) + offsetof(Position, base)]);
      mov(rax, qword[rdi + port * sizeof(Position) + offsetof(Position, offset)]);
      lea(pointer, ptr[pointer + rax * element_size(port)]);
      if (register_of_[port] < 0) mov(table_entry(port), pointer);
    }
    mov(eax, 1);
    kmovw(k3, eax);
  }

  void advance_rows() {
    for (size_t port = 0; port < ports_.size(); ++port) {
      if (ports_[port].access.row_stride == 0) continue;
      mov(rax, static_cast<uint64_t>(ports_[port].access.row_stride * element_size(port)));
      if (register_of_[port] >= 0) {
        add(pointer_registers_[register_of_[port]], rax);
      } else {
        add(table_entry(port), rax);
      }
    }
  }

  Reg64 row_of(size_t port) {
    if (register_of_[port] >= 0) return pointer_registers_[register_of_[port]];
    mov(rax, table_entry(port));
    return rax;
  }

  Xbyak::RegExp place_of(size_t port, int copy) {
    const int size = element_size(port);
    if (!is_contiguous(port)) return row_of(port);
    return row_of(port) + r8 * size + static_cast<size_t>(copy * kMaxLanes * size);
  }

  // While a row is gone over again, memory would be idle unless the next row were asked for.
  void prefetch(int copies, bool next_row) {
    constexpr int64_t kDistance = 1024;
    for (size_t port = 0; port < first_output_; ++port) {
      const int64_t row_bytes = ports_[port].access.row_stride * element_size(port);
      if (!is_contiguous(port) ||
          (next_row ? row_bytes == 0 || row_bytes > INT32_MAX / 2 : !streams_))
        continue;
      for (int copy = 0; copy < copies; copy += 4 / element_size(port)) {
        prefetcht0(
            ptr[place_of(port, copy) + static_cast<size_t>(next_row ? row_bytes : kDistance)]);
      }
    }
  }

  void emit_whole_loop(Mode mode, bool fetches_next_row) {
    const int step = section_->copies * static_cast<int>(kMaxLanes);
    Label again;
    L(again);
    prefetch(section_->copies, fetches_next_row);
    emit_body(section_->copies, mode);
    add(r8, step);
    cmp(r8, rdi);
    jle(again);
  }

  void emit_loop(bool fetches_next_row) {
    const auto accumulators = static_cast<int>(section_->identities.size());
    for (int i = 0; i < accumulators * section_->copies; ++i) {
      vbroadcastss(
          accumulator(i),
          dword[constant_at(std::bit_cast<uint32_t>(section_->identities[i % accumulators]))]);
    }
    Label rest;
    Label done;
    xor_(r8d, r8d);
    mov(rdi, rdx);
    sub(rdi, section_->copies * static_cast<uint32_t>(kMaxLanes));
    jl(rest);
    const bool stores =
        std::ranges::count(section_->body.operations(), Kind::store, &Operation::kind) > 0;
    if (streams_ && stores) {
      Label cached;
      for (size_t port = first_output_; port < ports_.size(); ++port) {
        if (!is_streamed(port)) continue;
        test(row_of(port), kVectorBytes - 1);
        jnz(cached);
      }
      emit_whole_loop(Mode::streamed, fetches_next_row);
      jmp(rest);
      L(cached);
    }
    emit_whole_loop(Mode::whole, fetches_next_row);

    L(rest);
    mov(rdi, rdx);
    sub(rdi, r8);
    jle(done);
    mov(eax, ~0U);
    bzhi(eax, eax, edi);
    kmovw(k1, eax);
    emit_body(1, Mode::tail);
    add(r8, kMaxLanes);
    jmp(rest);
    L(done);
  }

  void emit_body(int copies, Mode mode) {
    mode_ = mode;
    const std::vector<Operation>& operations = section_->body.operations();
    for (size_t at = 0; at < operations.size(); ++at) {
      spare_holds_ = {};
      for (copy_ = 0; copy_ < copies; ++copy_) emit(operations[at], register_at(at));
    }
  }

  static Zmm accumulator(int number) { return Zmm(kRegisters - 1 - number); }
  Zmm register_at(size_t operation) const {
    return Zmm(copy_ * section_->register_count + section_->registers[operation]);
  }
  static bool in_register(const Value& value) { return value.place == Value::Place::result; }
  bool is(const Value& value, const Zmm& reg) const {
    return in_register(value) && register_at(value.number) == reg;
  }

  Xbyak::RegExp constant_at(uint32_t bits) {
    const auto number =
        static_cast<size_t>(std::ranges::find(constants_, bits) - constants_.begin());
    if (number == constants_.size()) constants_.push_back(bits);
    return r9 + 4 * number;
  }
  Xbyak::RegExp memory_of(const Value& value) {
    if (value.place == Value::Place::constant) return constant_at(value.number);
    return rcx + static_cast<size_t>(scratch_.uniforms) + size_t{kVectorBytes} * value.number;
  }

  // The value's register, or one of the two spare ones, which the copies of an operation share.
  Zmm reg(const Value& value, int spare) {
    if (in_register(value)) return register_at(value.number);
    Value& held = spare_holds_[spare];
    const Zmm target(kRegisters + spare);
    if (held.place != value.place || held.number != value.number)
      vbroadcastss(target, dword[memory_of(value)]);
    held = value;
    return target;
  }

  void move(const Zmm& to, const Zmm& from) {
    if (to != from) vmovaps(to, from);
  }

  void emit_load(size_t port, const Zmm& to) {
    const Address from = ptr[place_of(port, copy_)];
    const DataType type = ports_[port].access.type;
    if (mode_ == Mode::first_lane && type == DataType::f32) return vbroadcastss(to, from);
    const Zmm masked =
        mode_ == Mode::tail ? to | k1 | T_z : (mode_ == Mode::first_lane ? to | k3 | T_z : to);
    if (type == DataType::f32) vmovups(masked, from);
    if (type == DataType::f16) vcvtph2ps(masked, from);
    if (type == DataType::s8) vpmovsxbd(masked, from);
    if (type == DataType::u8) vpmovzxbd(masked, from);
    if (is_quantized(type)) vcvtdq2ps(to, to);
    if (type == DataType::bf16) {
      vpmovzxwd(masked, from);
      vpslld(to, to, 16);
    }
    if (mode_ == Mode::first_lane) vbroadcastss(to, Xbyak::Xmm(to.getIdx()));
  }

  void emit_store(size_t port, const Zmm& value, const Zmm& spare) {
    const Address whole = ptr[place_of(port, copy_)];
    const Address to =
        mode_ == Mode::tail ? whole | k1 : (mode_ == Mode::first_lane ? whole | k3 : whole);
    const DataType type = ports_[port].access.type;
    if (type == DataType::f32)
      return mode_ == Mode::streamed ? vmovntps(to, value) : vmovups(to, value);
    if (type == DataType::f16) return vcvtps2ph(to, value, 0);
    if (type == DataType::bf16) {
      vpsrld(spare, value, 16);
      return vpmovdw(to, spare);
    }
    vcvttps2dq(spare, value);
    vpmovdb(to, spare);
  }

  void emit_mul_add(const Operation& operation, const Zmm& to) {
    auto [a, b, c, unused] = operation.args;
    if (is(b, to) || !in_register(a)) std::swap(a, b);
    if (!is(a, to) && is(c, to)) return vfmadd231ps(to, reg(a, 0), reg(b, 1));
    move(to, reg(a, 0));
    vfmadd213ps(to, reg(b, 0), reg(c, 1));
  }

  void emit(const Operation& operation, const Zmm& to) {
    const std::array<Value, 4>& args = operation.args;
    const int number = operation.immediate;
    const auto spilled = [&] {
      return ptr[rcx + r8 * 4 +
                 static_cast<size_t>(scratch_.spilled + number * scratch_.spilled_stride +
                                     int64_t{copy_} * kVectorBytes)];
    };
    const int own = number + copy_ * static_cast<int>(section_->identities.size());
    switch (operation.kind) {
      case Kind::load:
        return emit_load(number, to);
      case Kind::store:
        return emit_store(number, reg(args[0], 0), to);
      case Kind::load_spilled:
        return vmovups(to, spilled());
      case Kind::store_spilled:
        return vmovups(spilled(), reg(args[0], 0));
      case Kind::store_uniform:
        return vmovups(ptr[memory_of({Value::Place::uniform, static_cast<uint32_t>(number)})],
                       reg(args[0], 0));
      case Kind::read_accumulator:
        return move(to, accumulator(own));
      case Kind::write_accumulator:
        return move(accumulator(own), reg(args[0], 0));
      case Kind::mask_tail:
        return mode_ == Mode::tail ? vblendmps(to | k1, reg(args[1], 1), reg(args[0], 0))
                                   : move(to, reg(args[0], 0));
      case Kind::add:
        return vaddps(to, reg(args[0], 0), reg(args[1], 1));
      case Kind::sub:
        return vsubps(to, reg(args[0], 0), reg(args[1], 1));
      case Kind::mul:
        return vmulps(to, reg(args[0], 0), reg(args[1], 1));
      case Kind::div:
        return vdivps(to, reg(args[0], 0), reg(args[1], 1));
      case Kind::max:
        return vmaxps(to, reg(args[0], 0), reg(args[1], 1));
      case Kind::min:
        return vminps(to, reg(args[0], 0), reg(args[1], 1));
      case Kind::scale:
        return vscalefps(to, reg(args[0], 0), reg(args[1], 1));
      case Kind::bit_and:
        return vandps(to, reg(args[0], 0), reg(args[1], 1));
      case Kind::bit_xor:
        return vxorps(to, reg(args[0], 0), reg(args[1], 1));
      case Kind::add_bits:
        return vpaddd(to, reg(args[0], 0), reg(args[1], 1));
      case Kind::mul_add:
        return emit_mul_add(operation, to);
      case Kind::sqrt:
        return vsqrtps(to, reg(args[0], 0));
      case Kind::round:
        return vrndscaleps(to, reg(args[0], 0), 8);  // to nearest even, quietly
      case Kind::round_to_f16:
        vcvtps2ph(Xbyak::Ymm(to.getIdx()), reg(args[0], 0), 0);
        return vcvtph2ps(to, Xbyak::Ymm(to.getIdx()));
      case Kind::shift_right_16:
        return vpsrld(to, reg(args[0], 0), 16);
      case Kind::swap_lanes: {
        // The selectors swap halves, or neighbours, among four elements or four 128-bit parts.
        const uint8_t selector = number == 8 || number == 2 ? 0x4e : 0xb1;
        const Zmm from = reg(args[0], 0);
        return number >= 4 ? vshuff32x4(to, from, from, selector) : vpermilps(to, from, selector);
      }
      case Kind::copy_sign: {
        // The truth tables pick one operand where the third, the sign bit, is set.
        const bool sign_is_first = is(args[1], to);
        if (!sign_is_first) move(to, reg(args[0], 0));
        return vpternlogd(to, reg(args[sign_is_first ? 0 : 1], 1), ptr_b[constant_at(0x80000000)],
                          sign_is_first ? 0xe4 : 0xd8);
      }
      case Kind::choose:
        vcmpps(k2, reg(args[0], 0), reg(args[1], 1), static_cast<uint8_t>(number));
        if (in_register(args[2])) return vblendmps(to | k2, reg(args[3], 0), reg(args[2], 1));
        return vblendmps(to | k2, reg(args[3], 0), ptr_b[memory_of(args[2])]);
    }
  }

  const std::array<Reg64, kPointerRegisters> pointer_registers_{rbx, rbp, r10, r11,
                                                                r12, r13, r14, r15};
  std::vector<Port> ports_;
  size_t first_output_;
  ScratchMap scratch_;
  bool streams_;
  std::vector<int> register_of_;
  std::vector<uint32_t> constants_;
  // What is being emitted.
  const Section* section_ = nullptr;
  Mode mode_ = Mode::whole;
  int copy_ = 0;
  std::array<Value, 2> spare_holds_{};
};

}  // namespace

MachineCode assemble(const RowProgram& program, const std::vector<Port>& ports, size_t first_output,
                     const ScratchMap& scratch, bool streams) {
  try {
    auto code = std::make_shared<Assembler>(program, ports, first_output, scratch, streams);
    return {code->getCode<decltype(MachineCode::function)>(), code};
  } catch (const Xbyak::Error& error) {
    if (static_cast<int>(error) == Xbyak::ERR_CANT_PROTECT) return {};
    fail(KERF_INTERNAL_ERROR, "cannot assemble an expression: ", error.what());
  }
}
#else
MachineCode assemble(const RowProgram&, const std::vector<Port>&, size_t, const ScratchMap&, bool) {
  return {};
}
#endif

}  // namespace kerf::impl::cpu::jit
