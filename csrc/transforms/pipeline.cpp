#include "transforms/pipeline.h"

#include <algorithm>
#include <type_traits>
#include <utility>

namespace turboloader {
namespace {

template <class S, class = void>
constexpr bool kIsRandom = false;

template <class S>
constexpr bool kIsRandom<S, std::void_t<decltype(std::declval<S>().plan(
                                std::declval<Planner&>(), std::declval<Draws>()))>> = true;

}  // namespace

uint64_t Pipeline::random_steps() const {
  return std::count_if(steps.begin(), steps.end(), [](const Step& any) {
    return std::visit([](const auto& step) { return kIsRandom<decltype(step)>; }, any);
  });
}

Plan Pipeline::plan(const ImageInfo& input, Key key, uint64_t max_bytes) const {
  Planner planner(input);
  uint64_t number = first_random_step;
  const auto add = [&](const auto& step) {
    if constexpr (kIsRandom<decltype(step)>) {
      step.plan(planner, Draws(key.with(number++)));
    } else {
      step.plan(planner);
    }
  };
  for (const Step& step : steps) std::visit(add, step);
  return std::move(planner).finish(float_type, layout, max_bytes);
}

}  // namespace turboloader
