// Cross-validation, training and evaluation. Invalid options or input throw an InputError.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "tropofit/error.hpp"
#include "tropofit/results.hpp"

namespace tropofit {

/// Returns read options that select the columns in `names` that `sweep` or `train` uses.
ReadOptions training_inputs_among(std::vector<std::string> names, const Options& options);

/// Reads only the columns of `source` that `sweep` or `train` uses.
Table read_for_training(const std::string& source, const Options& options);

/// Cross-validates each model over its grid, and trains it on all rows at its selected grid point.
Results sweep(const Table& table, const Options& options, const Observer& observer = {});

/// Runs `sweep` and writes the output directory, which is locked during the run. Each completed work unit is recorded
/// in a journal there, from which an interrupted run resumes.
Results sweep_into(const Destination& destination, const Table& table, const Options& options,
                   const Observer& observer = {});

/// Runs `sweep_into` on the table `destination.source`. Under an MPI launcher, every rank must call this function once,
/// and the work is distributed among them. Returns std::nullopt on all ranks except rank 0.
std::optional<Results> sweep_file(const Destination& destination, const Options& options,
                                  const Observer& observer = {});

/// Trains one model, at one grid point, on all rows.
Results train(const Table& table, const Options& options, const Observer& observer = {});

struct NamedModel {
  std::string name;
  Model model;
};

/// Scores the models and the baselines, all on the same rows.
Results evaluate(const Table& table, const std::vector<NamedModel>& models, const Options& options,
                 const Observer& observer = {});

/// Runs `evaluate` on the table `destination.source`, which may exceed memory, and writes the output directory.
Results evaluate_file(const Destination& destination, const std::vector<NamedModel>& models, const Options& options,
                      const Observer& observer = {});

}  // namespace tropofit
