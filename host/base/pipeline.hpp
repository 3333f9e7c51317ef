// A pipeline that processes blocks in parallel and consumes their results in input order.
#pragma once

#include <tbb/parallel_pipeline.h>

#include <optional>
#include <type_traits>

#include "base/first_exception.hpp"

namespace tropofit {

/// Calls `produce_block` serially until it returns std::nullopt, `process_block` on up to `max_active_blocks` blocks in
/// parallel, and `consume_result` serially on each result. The first exception is rethrown only after the active blocks
/// have left the pipeline, because oneTBB would otherwise leak them.
void run_pipeline(std::size_t max_active_blocks, const auto& produce_block, const auto& process_block,
                  const auto& consume_result) {
  using Input = decltype(produce_block());
  using Output = std::invoke_result_t<decltype(process_block), typename Input::value_type>;
  FirstException first_exception;
  const auto run_guarded = [&](const auto& step) {
    if (!first_exception.is_set()) first_exception.capture_exception(step);
  };
  const auto run_input_stage = [&](tbb::flow_control& flow) {
    Input input;
    run_guarded([&] { input = produce_block(); });
    if (!input) flow.stop();
    return input;
  };
  const auto run_parallel_stage = [&](Input input) {
    Output output;
    run_guarded([&] { output = process_block(std::move(*input)); });
    return output;
  };
  const auto run_output_stage = [&](Output output) { run_guarded([&] { consume_result(output); }); };
  tbb::parallel_pipeline(max_active_blocks,
                         tbb::make_filter<void, Input>(tbb::filter_mode::serial_in_order, run_input_stage) &
                             tbb::make_filter<Input, Output>(tbb::filter_mode::parallel, run_parallel_stage) &
                             tbb::make_filter<Output, void>(tbb::filter_mode::serial_in_order, run_output_stage));
  first_exception.rethrow_if_set();
}

}  // namespace tropofit
