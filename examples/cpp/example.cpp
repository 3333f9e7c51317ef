// Cross-validates two regressors on a simulated table and saves the random forest.
#include <cstdio>
#include <tropofit/sweep.hpp>

int main() {
  const tropofit::Table table = tropofit::simulate("pwv", 5000);  // Or tropofit::read_table("pairs.h5").
  tropofit::Options options{.recipe = "pwv", .models = {"grnn", "rf"}};
  options.set("trees", "10:50:10");  // Sets any option from its command-line text.
  const tropofit::Results results = tropofit::sweep(table, options);
  std::puts(results.summary().c_str());
  results.models[1].model.save("rf.h5");
}
