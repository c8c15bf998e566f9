// A back end whose partitions each become one kernel from outside.
#pragma once

#include <memory>
#include <mutex>
#include <vector>

#include "compiler/compile.hpp"
#include "interface/device.hpp"
#include "interface/outside/kernel.hpp"
#include "patterns/offer.hpp"

namespace kerf::impl {

class KernelBackend : public OutsideBackend {
 public:
  std::shared_ptr<const Compiled> compile(const CompileRequest& request) const final;

  std::string_view name() const final { return offer_.backend; }
  const Offer& offer() const final { return offer_; }
  void import_binaries(const std::shared_ptr<const Binaries>& binaries) const final;

  Target target() const final { return host_.backend->target(); }
  bool takes(const Program& program, const Node& node) const final {
    return host_.backend->takes(program, node);
  }
  std::vector<Job> schedule(Program& program, const Target& target) const final {
    return host_.backend->schedule(program, target);
  }
  bool is_device() const final { return host_.backend->is_device(); }
  Block upload(Block bytes) const final { return host_.backend->upload(std::move(bytes)); }
  std::unique_ptr<Timeline> make_timeline() const final { return host_.backend->make_timeline(); }

 protected:
  KernelBackend(std::string name, const Engine& engine);

  // For a partition that begins with this op. Throws KERF_UNSUPPORTED if there is none.
  virtual std::shared_ptr<const KernelMaker> maker_for(const Op& first) const = 0;

  const kerf_target& native_target() const { return host_.target; }
  // For the constructor to complete.
  Offer& open_offer() { return offer_; }

 private:
  KernelRequest choose_ops(const Subgraph& concrete, bool runs_passes) const;
  std::optional<std::string> find_saved(const std::string& key) const;

  KernelHost host_;
  Offer offer_;
  mutable std::mutex mutex_;
  mutable std::vector<std::weak_ptr<const Binaries>> imported_;
};

}  // namespace kerf::impl
