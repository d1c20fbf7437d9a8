#include "server/adapter_scales.h"

namespace quern::server {

AdapterScales::AdapterScales(std::span<const LoadedAdapter> adapters) : adapters_(adapters) {
  for (const LoadedAdapter& adapter : adapters) defaults_.push_back(adapter.scale);
}

std::vector<float> AdapterScales::read(const Field& list) const {
  constexpr double kMaxScale = 1e6;
  std::vector<float> scales(adapters_.size());
  for (const Field& item : list.items()) {
    const auto scale = static_cast<float>(item["scale"] ? item["scale"].real(-kMaxScale, kMaxScale) : 0);
    if (scale == 0) continue;
    const size_t id = item["id"].integer(0);
    if (id >= scales.size())
      item.reject(fmt::format("names adapter {}, but the server has {}; --lora loads them", id, scales.size()));
    scales[id] = scale;
  }
  return scales;
}

std::vector<float> AdapterScales::defaults() const {
  const std::lock_guard lock(mutex_);
  return defaults_;
}

std::vector<float> AdapterScales::of_request(const Field& list) const {
  return list.items().empty() ? defaults() : read(list);
}

void AdapterScales::set_defaults(const Field& list) {
  std::vector<float> scales = read(list);
  const std::lock_guard lock(mutex_);
  defaults_ = std::move(scales);
}

std::string AdapterScales::describe() const {
  Json list = Json::array();
  for (const float scale : defaults())
    list.push_back({{"id", list.size()}, {"path", adapters_[list.size()].name}, {"scale", scale}});
  return to_text(list);
}

}  // namespace quern::server
