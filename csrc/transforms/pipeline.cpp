#include "transforms/pipeline.h"

#include <algorithm>
#include <numeric>
#include <type_traits>

namespace turboloader {
namespace {

template <class S, class = void>
constexpr bool kIsRandom = false;

template <class S>
constexpr bool kIsRandom<S, std::void_t<decltype(std::declval<S>().plan(
                                std::declval<Planner&>(), std::declval<Draws>()))>> = true;

bool is_random(const Step& any) {
  return std::visit([](const auto& step) { return kIsRandom<decltype(step)>; }, any);
}

bool any_looks_at_boxes(const std::vector<Step>& steps) {
  return std::any_of(steps.begin(), steps.end(), [](const Step& step) {
    const auto* choice = std::get_if<steps::Choice>(&step);
    if (choice == nullptr) return std::holds_alternative<steps::RandomIoUCrop>(step);
    const auto& branches = choice->branches->each;
    return std::any_of(branches.begin(), branches.end(), any_looks_at_boxes);
  });
}

void plan_steps(const std::vector<Step>& steps, Planner& planner, Key key, uint64_t number = 0) {
  const auto add = [&](const auto& step) {
    if constexpr (std::is_same_v<decltype(step), const steps::BeginView&>) {
      key = step.own(key);
    } else if constexpr (kIsRandom<decltype(step)>) {
      step.plan(planner, Draws(key.with(number++)));
    } else {
      step.plan(planner);
    }
  };
  for (const Step& step : steps) std::visit(add, step);
}

}  // namespace

std::pair<size_t, Key> steps::Choice::pick(Draws draws) const {
  double left = draws.uniform() * std::accumulate(weights.begin(), weights.end(), 0.0);
  size_t picked = 0;
  for (size_t n = 0; n < weights.size() && left >= 0; ++n) {
    if (weights[n] > 0) picked = n;
    left -= weights[n];
  }
  return {picked, {draws.bits()}};
}

void steps::Choice::plan(Planner& planner, Draws draws) const {
  const auto [picked, key] = pick(draws);
  plan_steps(branches->each[picked], planner, key);
}

void steps::Shuffle::plan(Planner& planner, Draws draws) const {
  std::vector<size_t> left(branches->each.size());
  std::iota(left.begin(), left.end(), 0);
  for (; !left.empty(); left.pop_back()) {
    std::swap(left[draws.below(left.size())], left.back());
    plan_steps(branches->each[left.back()], planner, {draws.bits()});
  }
}

uint64_t Pipeline::random_steps() const {
  return std::count_if(steps.begin(), steps.end(), is_random);
}

bool Pipeline::looks_at_boxes() const { return any_looks_at_boxes(steps); }

size_t Pipeline::leading_fixed_steps() const {
  if (looks_at_boxes()) return 0;
  const auto ends_them = [](const Step& any) {
    return is_random(any) || std::holds_alternative<steps::BeginView>(any) ||
           std::holds_alternative<steps::ToTensor>(any) ||
           std::holds_alternative<steps::Normalize>(any);
  };
  return std::find_if(steps.begin(), steps.end(), ends_them) - steps.begin();
}

Plan Pipeline::plan(const ImageInfo& image, const PlanInput& input, uint64_t max_bytes) const {
  Planner planner(image, masks, input.annotations);
  plan_steps(steps, planner, input.key, first_random_step);
  if (input.last_step) input.last_step->plan(planner);
  return std::move(planner).finish(float_type, layout, max_bytes);
}

}  // namespace turboloader
