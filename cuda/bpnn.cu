// The CUDA implementation of the BPNN operations. An iteration is a fixed sequence of kernel launches for the entire
// batch, without host transfers.
#include <algorithm>
#include <iterator>

#include "marquardt.cuh"
#include "operations.hpp"
#include "runtime.cuh"

namespace tropofit::cuda {
namespace {

using namespace bpnn;

struct CudaRows final : LoadedRows {
  explicit CudaRows(const ScaledRows& rows)
      : values(rows.values), view{values.data(), rows.training_row_count, rows.row_count} {
    synchronize_stream();
  }

  DeviceArray<float> values;
  RowsView view;
};

SystemShape get_system_shape(Shape shape) { return {shape.get_weight_count(), kDiagonalJitter}; }

std::size_t get_gram_size(Shape shape) {
  return static_cast<std::size_t>(shape.get_weight_count()) * shape.get_weight_count();
}

/// Returns the number of networks whose large buffers fit in `budget_bytes`, at least 1.
std::size_t count_networks_within_budget(std::size_t budget_bytes, Shape shape) {
  constexpr std::size_t kMaxNetworkCount = 256;
  const std::size_t float_count =
      get_gram_size(shape) + get_system_shape(shape).get_scratch_size() + kMaxChunkCount * get_evaluation_size(shape);
  const std::size_t half_count = FactorLayout{shape}.get_size(get_sample_row_count(shape, SIZE_MAX));
  return std::clamp<std::size_t>(budget_bytes / (float_count * sizeof(float) + half_count * sizeof(__half)), 1,
                                 kMaxNetworkCount);
}

class CudaBatch final : public Batch {
 public:
  CudaBatch(Shape shape, std::span<const NetworkStart> networks)
      : shape_(shape),
        network_count_(networks.size()),
        weights_(networks.size() * shape.get_weight_count()),
        best_weights_(weights_.size()),
        descent_(weights_.size()),
        steps_(weights_.size()),
        outer_factors_(weights_.size()),
        grams_(networks.size() * get_gram_size(shape)),
        cholesky_scratch_(networks.size() * get_system_shape(shape).get_scratch_size()),
        predicted_reductions_(networks.size()),
        evaluations_(networks.size() * get_evaluation_size(shape)) {
    std::vector<MarquardtState> states;
    std::vector<float> weights, packed_weights;
    for (const NetworkStart& network : networks) {
      states.push_back(network.state);
      std::ranges::copy(network.weights, std::back_inserter(weights));
      std::ranges::copy(pack_weights(shape, network.weights), std::back_inserter(packed_weights));
      chunk_count_ = std::max(chunk_count_, count_row_chunks(get_rows(network).row_count));
      max_sample_row_count_ = std::max<std::size_t>(max_sample_row_count_, network.state.sample_row_count);
    }
    states_ = DeviceArray<MarquardtState>(states);
    trial_weights_ = DeviceArray<float>(weights);
    packed_weights_ = DeviceArray<float>(packed_weights);
    chunk_sums_ = DeviceArray<float>(evaluations_.size() * chunk_count_);
    jacobian_factors_ = DeviceArray<__half>(networks.size() * FactorLayout{shape}.get_size(max_sample_row_count_));
    steps_.fill_with_zeros();
    predicted_reductions_.fill_with_zeros();
    upload_jobs(networks);
  }

  void evaluate_trials() override {
    evaluate_networks(shape_, network_jobs_.data(), network_count_, chunk_count_, chunk_sums_.data(),
                      evaluations_.data());
  }

  void apply_update_rule() override { accept_or_reject_trials(get_view(), network_count_); }

  // J'J is summed only after an accepted step, when the packed trial weights are the current ones.
  void solve_steps() override {
    compute_gram_matrices(shape_, gram_jobs_.data(), network_count_, max_sample_row_count_);
    solve_systems(get_system_shape(shape_), systems_.data(), network_count_, cholesky_scratch_.data());
    propose_trial_weights(get_view(), network_count_);
  }

  [[nodiscard]] std::vector<MarquardtState> get_states() const override {
    std::vector<MarquardtState> states(network_count_);
    states_.copy_to(states);
    return states;
  }

  [[nodiscard]] std::vector<NetworkVectors> get_vectors() const override {
    std::vector<NetworkVectors> vectors(network_count_);
    const auto download_field = [&](const DeviceArray<float>& source, std::vector<float> NetworkVectors::* field) {
      std::vector<float> values(source.size());
      source.copy_to(values);
      for (std::size_t network = 0; network < vectors.size(); ++network) {
        const auto network_begin = values.begin() + network * shape_.get_weight_count();
        (vectors[network].*field).assign(network_begin, network_begin + shape_.get_weight_count());
      }
    };
    download_field(best_weights_, &NetworkVectors::best_weights);
    download_field(descent_, &NetworkVectors::descent);
    download_field(steps_, &NetworkVectors::step);
    return vectors;
  }

  // The kernels of a stopped batch return immediately, so a few extra iterations cost less than more frequent polling.
  [[nodiscard]] int get_poll_interval() const override { return 4; }

 private:
  static RowsView get_rows(const NetworkStart& network) { return static_cast<const CudaRows*>(network.rows)->view; }

  void upload_jobs(std::span<const NetworkStart> networks) {
    std::vector<NetworkJob> network_jobs;
    std::vector<GramJob> gram_jobs;
    std::vector<LinearSystem> systems;
    for (std::size_t network = 0; network < networks.size(); ++network) {
      const auto get_slice = [&](const auto& array) { return array.data() + array.size() / networks.size() * network; };
      network_jobs.push_back({get_rows(networks[network]), get_slice(packed_weights_)});
      gram_jobs.push_back({network_jobs.back(), 0, 0, get_slice(jacobian_factors_), get_slice(grams_)});
      systems.push_back({get_slice(grams_), get_slice(outer_factors_), get_slice(descent_), 0, get_slice(steps_)});
    }
    network_jobs_ = DeviceArray<NetworkJob>(network_jobs);
    gram_jobs_ = DeviceArray<GramJob>(gram_jobs);
    systems_ = DeviceArray<LinearSystem>(systems);
  }

  [[nodiscard]] MarquardtView get_view() const {
    return {.shape = shape_,
            .states = states_.data(),
            .network_jobs = network_jobs_.data(),
            .gram_jobs = gram_jobs_.data(),
            .systems = systems_.data(),
            .weights = weights_.data(),
            .trial_weights = trial_weights_.data(),
            .best_weights = best_weights_.data(),
            .descent = descent_.data(),
            .steps = steps_.data(),
            .outer_factors = outer_factors_.data(),
            .packed_weights = packed_weights_.data(),
            .packed_size = get_packed_size(shape_),
            .predicted_reductions = predicted_reductions_.data(),
            .evaluations = evaluations_.data()};
  }

  Shape shape_;
  unsigned network_count_;
  int chunk_count_ = 0;
  std::size_t max_sample_row_count_ = 0;
  DeviceArray<float> weights_, best_weights_, descent_, steps_, outer_factors_, grams_, cholesky_scratch_;
  DeviceArray<double> predicted_reductions_, evaluations_;
  DeviceArray<float> trial_weights_, packed_weights_, chunk_sums_;
  DeviceArray<__half> jacobian_factors_;
  DeviceArray<MarquardtState> states_;
  DeviceArray<NetworkJob> network_jobs_;
  DeviceArray<GramJob> gram_jobs_;
  DeviceArray<LinearSystem> systems_;
};

class BpnnOperations final : public Operations {
 public:
  explicit BpnnOperations(int device) : device_(device) {}

  [[nodiscard]] std::unique_ptr<LoadedRows> load_rows(ScaledRows rows) const override {
    set_current_device(device_);
    return std::make_unique<CudaRows>(rows);
  }

  [[nodiscard]] std::size_t get_unit_size(Shape shape) const override {
    return count_networks_within_budget(kMaxWorkspaceBytes, shape);
  }

  [[nodiscard]] std::size_t get_batch_size(Shape shape) const override {
    set_current_device(device_);
    return count_networks_within_budget(get_workspace_bytes(), shape);
  }

  [[nodiscard]] std::unique_ptr<Batch> make_batch(Shape shape, std::span<const NetworkStart> networks) const override {
    set_current_device(device_);
    return std::make_unique<CudaBatch>(shape, networks);
  }

  [[nodiscard]] Buffer<float> compute_outputs(Shape shape, std::span<const float> weights,
                                              const ScaledRows& rows) const override {
    set_current_device(device_);
    const DeviceArray<float> packed_weights(pack_weights(shape, weights));
    const CudaRows device_rows(rows);
    const DeviceArray<float> outputs(rows.row_count);
    run_network(shape, {device_rows.view, packed_weights.data()}, outputs.data());
    Buffer<float> result(rows.row_count);
    outputs.copy_to(result);
    return result;
  }

 private:
  int device_;
};

}  // namespace

std::unique_ptr<bpnn::Operations> make_bpnn_operations(int device) { return std::make_unique<BpnnOperations>(device); }

}  // namespace tropofit::cuda
