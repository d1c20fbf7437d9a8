#include "cli/measure/bench_report.h"

#include <array>
#include <ctime>
#include <nlohmann/json.hpp>

#include <fmt/chrono.h>
#include "base/error.h"
#include "base/os/machine.h"
#include "base/progress.h"
#include "cli/console.h"
#include "runtime/weights_summary.h"

namespace quern::cli {
namespace {

using Json = nlohmann::ordered_json;

Json make_record(const Model& model, const BenchSetting& setting, const BenchTest& test, const Samples& seconds) {
  const WeightsSummary weights(model.file());
  const auto nanoseconds = [](double time) { return static_cast<int64_t>(time * 1e9); };
  Samples speeds;
  std::vector<int64_t> times;
  for (const double time : seconds.values()) {
    speeds.add((test.prompt + test.generated) / time);
    times.push_back(nanoseconds(time));
  }
  Json record;
  record["cpu_info"] = cpu_name();
  record["backends"] = model.backend().kind();
  record["kernels"] = model.backend().description();
  record["model_filename"] = model.path().string();
  record["model_type"] = model.program().family + " " + weights.label;
  record["model_size"] = weights.bytes;
  record["model_n_params"] = weights.parameters;
  record["n_batch"] = setting.batch.logical;
  record["n_ubatch"] = setting.batch.physical;
  record["n_threads"] = setting.thread_config.threads;
  record["cpu_mask"] = setting.cpu_mask;
  record["cpu_strict"] = setting.thread_config.strict;
  record["poll"] = setting.thread_config.poll;
  record["type_k"] = cache_type_name(setting.key_type);
  record["type_v"] = cache_type_name(setting.value_type);
  record["n_prompt"] = test.prompt;
  record["n_gen"] = test.generated;
  record["n_depth"] = test.depth;
  record["test_time"] = fmt::format("{:%FT%TZ}", fmt::gmtime(std::time(nullptr)));
  record["avg_ns"] = nanoseconds(seconds.mean());
  record["stddev_ns"] = nanoseconds(seconds.deviation());
  record["avg_ts"] = speeds.mean();
  record["stddev_ts"] = speeds.deviation();
  record["samples_ns"] = times;
  record["samples_ts"] = speeds.values();
  return record;
}

// A file's name need not be UTF-8.
std::string json_text(const Json& value, int indent = -1) {
  return value.dump(indent, ' ', false, Json::error_handler_t::replace);
}

std::string plain_text(const Json& value) { return value.is_string() ? value.get<std::string>() : json_text(value); }

std::string csv_lines(const Json& record, bool with_heading) {
  std::string heading;
  std::string row;
  for (const auto& field : record.items()) {
    if (field.value().is_array()) continue;
    heading += (heading.empty() ? "" : ",") + field.key();
    row += row.empty() ? "\"" : ",\"";
    for (const char letter : plain_text(field.value())) row.append(letter == '"' ? 2 : 1, letter);
    row += '"';
  }
  return (with_heading ? heading + "\n" : "") + row + "\n";
}

struct Cell {
  std::string heading;
  int width;  // negative to align on the left
  std::string text;
};

std::string table_lines(const std::vector<Cell>& cells, bool with_heading) {
  std::string heading;
  std::string rule;
  std::string row;
  for (const Cell& cell : cells) {
    const auto padded = [&cell](const std::string& text) {
      return cell.width < 0 ? fmt::format("| {:<{}} ", text, -cell.width) : fmt::format("| {:>{}} ", text, cell.width);
    };
    heading += padded(cell.heading);
    rule += padded(std::string(std::abs(cell.width) - 1, '-') + (cell.width < 0 ? "-" : ":"));
    row += padded(cell.text);
  }
  return (with_heading ? heading + "|\n" + rule + "|\n" : "") + row + "|\n";
}

std::string test_name(const BenchTest& test) {
  std::string name = test.prompt > 0 ? fmt::format("pp{}", test.prompt) : "";
  if (test.generated > 0) name += fmt::format("{}tg{}", name.empty() ? "" : "+", test.generated);
  return test.depth > 0 ? fmt::format("{} @ d{}", name, test.depth) : name;
}

}  // namespace

BenchReport::BenchReport(std::string format, const std::vector<BenchSetting>& settings) : format_(std::move(format)) {
  const BenchSetting defaults;
  for (const BenchSetting& setting : settings) {
    show_batch_ |= setting.batch.logical != defaults.batch.logical || setting.batch.physical != defaults.batch.physical;
    show_cache_types_ |= setting.key_type != defaults.key_type || setting.value_type != defaults.value_type;
    show_placement_ |= setting.cpu_mask != defaults.cpu_mask || setting.thread_config.strict ||
                       setting.thread_config.poll != defaults.thread_config.poll;
  }
}

void BenchReport::add(const Model& model, const BenchSetting& setting, const BenchTest& test, const Samples& seconds) {
  const Json record = make_record(model, setting, test, seconds);
  const bool first = std::exchange(first_, false);
  if (format_ == "json") return print((first ? "[\n" : ",\n") + json_text(record, 2));
  if (format_ == "jsonl") return print(json_text(record) + "\n");
  if (format_ == "csv") return print(csv_lines(record, first));

  std::vector<Cell> cells = {
      {"model", -30, plain_text(record["model_type"])},
      {"size", 10, size_text(record["model_size"].get<int64_t>())},
      {"params", 10, count_text(record["model_n_params"].get<int64_t>())},
      {"backend", -10, plain_text(record["backends"])},
      {"threads", 7, plain_text(record["n_threads"])},
  };
  const auto add_field = [&](const char* name) { cells.push_back({name, 8, plain_text(record[name])}); };
  if (show_placement_) std::ranges::for_each(std::array{"cpu_mask", "cpu_strict", "poll"}, add_field);
  if (show_batch_) std::ranges::for_each(std::array{"n_batch", "n_ubatch"}, add_field);
  if (show_cache_types_) std::ranges::for_each(std::array{"type_k", "type_v"}, add_field);
  cells.push_back({"test", 15, test_name(test)});
  cells.push_back(
      {"t/s", 20, fmt::format("{:.2f} ± {:.2f}", record["avg_ts"].get<double>(), record["stddev_ts"].get<double>())});
  print(table_lines(cells, first));
}

void BenchReport::finish() const {
  if (format_ == "json") print("\n]\n");
}

}  // namespace quern::cli
