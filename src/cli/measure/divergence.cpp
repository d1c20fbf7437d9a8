#include "cli/measure/divergence.h"

#include <fmt/core.h>

namespace quern::cli {
namespace {

// llama-perplexity leaves out tokens that the base finds less likely than this, as its files do not resolve them.
constexpr float kMinLogProbability = -16;

std::string exp_of_mean(const Samples& logs) {
  return fmt::format("{:10.6f} ± {:10.6f}", std::exp(logs.mean()), std::exp(logs.mean()) * logs.error());
}

double root_mean_square(const Samples& samples) {
  double sum = 0;
  for (const double value : samples.values()) sum += value * value;
  return std::sqrt(sum / samples.count());
}

}  // namespace

void Divergence::add(std::span<const float> base, std::span<const float> model, Token next) {
  double divergence = 0;
  for (size_t i = 0; i < base.size(); ++i) {
    if (base[i] > kMinLogProbability) divergence += std::exp(base[i]) * (base[i] - model[i]);
  }
  divergence_.add(divergence);
  loss_.add(-model[next]);
  base_loss_.add(-base[next]);
  added_loss_.add(base[next] - model[next]);
  probability_change_.add(100 * (std::exp(model[next]) - std::exp(base[next])));
  const auto top = [](std::span<const float> row) { return std::ranges::max_element(row) - row.begin(); };
  same_top_.add(top(base) == top(model) ? 100 : 0);
}

std::string Divergence::progress_heading() {
  return fmt::format("chunk {:>12} {:>22} {:>14} {:>12}\n", "PPL", "ln(PPL(Q)/PPL(base))", "KL divergence",
                     "Same top p");
}

std::string Divergence::progress(int chunk) const {
  return fmt::format("{:5} {:12.4f} {:22.5f} {:14.5f} {:10.3f} %\n", chunk, std::exp(loss_.mean()), added_loss_.mean(),
                     divergence_.mean(), same_top_.mean());
}

// The labels are llama-perplexity's, so that what reads its output can read this.
std::string Divergence::summary() const {
  std::string text = fmt::format("Mean PPL(Q)                   : {}\n", exp_of_mean(loss_));
  text += fmt::format("Mean PPL(base)                : {}\n", exp_of_mean(base_loss_));
  text += fmt::format("Mean ln(PPL(Q)/PPL(base))     : {:10.6f} ± {:10.6f}\n", added_loss_.mean(), added_loss_.error());
  text += fmt::format("Mean PPL(Q)/PPL(base)         : {}\n\n", exp_of_mean(added_loss_));
  text += fmt::format("Mean    KLD: {:10.6f} ± {:10.6f}\n", divergence_.mean(), divergence_.error());
  for (const auto& [label, fraction] : std::initializer_list<std::pair<const char*, double>>{
           {"Maximum", 1}, {"99.9%", 0.999}, {"99.0%", 0.99}, {"90.0%", 0.9}, {"Median", 0.5}, {"Minimum", 0}}) {
    text += fmt::format("{:7} KLD: {:10.6f}\n", label, divergence_.quantile(fraction));
  }
  text += fmt::format("\nMean    Δp: {:6.3f} ± {:5.3f} %\n", probability_change_.mean(), probability_change_.error());
  text += fmt::format("RMS Δp    : {:6.3f} %\n", root_mean_square(probability_change_));
  return text + fmt::format("Same top p: {:6.3f} ± {:5.3f} %\n", same_top_.mean(), same_top_.error());
}

}  // namespace quern::cli
