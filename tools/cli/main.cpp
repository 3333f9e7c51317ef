// Parses the command line, dispatches to a command, and maps exceptions to exit statuses.
#include <fmt/format.h>
#include <fmt/ranges.h>

#include <CLI/CLI.hpp>
#include <cstdio>
#include <map>
#include <new>

#include "commands.hpp"
#include "options/option_parsing.hpp"
#include "options/option_table.hpp"
#include "options/option_usage.hpp"
#include "signals.hpp"
#include "tropofit/bench.hpp"
#include "tropofit/error.hpp"

namespace tropofit::cli {
namespace {

constexpr int kExitFailure = 1, kExitInvalidInput = 2;

class CommandLineParser {
 public:
  CommandLineParser() {
    app_.set_version_flag("--version", "tropofit " TROPOFIT_VERSION);
    app_.require_subcommand(0, 1);
    app_.get_formatter()->column_width(34);

    CLI::App* command =
        add_command("sweep", "Cross-validate models over their grids, and save each at its best grid point", run_sweep);
    add_table_argument(*command)->required();
    add_output_option(*command, "DIR", "The output directory");
    add_options(*command, kSweep);

    command = add_command("train", "Train one model on all rows", run_train);
    add_table_argument(*command)->required();
    add_output_option(*command, "MODEL.h5", "The model file");
    add_options(*command, kTrain);

    command = add_command("predict", "Add a model's predictions to a table", run_predict);
    add_model_argument(*command)->expected(1)->allow_extra_args(false);
    add_table_argument(*command)->required();
    add_output_option(*command, "OUT.h5|OUT.csv", "The table, with the columns 'prediction' and 'flag' added");
    add_options(*command, kPredict);

    command = add_command("evaluate", "Score models on another table or period", run_evaluate);
    add_table_argument(*command)->required();
    add_model_argument(*command);
    add_output_option(*command, "DIR", "The output directory");
    add_options(*command, kEvaluate);

    command = add_command("report", "Regenerate the report.html of a sweep or an evaluation", run_report);
    command->add_option("DIR", arguments_.output_path, "The output directory of that run")->type_name("")->required();

    command = add_command("export", "Write a model as an ONNX graph or as C source", run_export);
    add_model_argument(*command)->expected(1)->allow_extra_args(false);
    add_output_option(*command, "OUT.onnx|NAME.c", "The extension selects the format; NAME.h is written beside NAME.c");

    command = add_command("bench", "Time the same cross-validation on the CPU and on each GPU", run_bench);
    add_table_argument(*command);
    command->add_option("--rows", row_count_text_, "The number of rows to simulate if TABLE is omitted (203820)")
        ->type_name("N");
    command->add_option("--json", arguments_.output_path, "Also write the timings to this file")->type_name("FILE");
    command
        ->add_option("--timed-folds", arguments_.timed_fold_count,
                     "Fit only the first N folds of the forest and the BPNN")
        ->type_name("N");
    add_overwrite_flag(*command);
    add_options(*command, kBench);
    command->preparse_callback([this](std::size_t) { arguments_.options = bench_defaults(); });
    command->footer(
        "The defaults of bench are --recipe pwv --models grnn,bpnn,rf --hidden 40,256 --epochs 20 --patience 0 "
        "--outliers 0.");

    add_observation_commands();

    command = add_command("info", "Describe a table or a model", run_info);
    command->add_option("FILE", arguments_.table_path, "A table or a model")->type_name("")->required();
    add_option(*command, "date-order");
    add_option(*command, "missing");

    command = add_command("simulate", "Write a synthetic table", run_simulate);
    add_option(*command, "recipe")->description("The recipe that defines the table's columns")->required();
    command->add_option("--rows", row_count_text_, "The number of rows (203820)")->type_name("N");
    add_option(*command, "seed")->description("The random seed (0)");
    add_output_option(*command, "TABLE", "The output table: .h5, .csv or .csv.gz");
  }

  int run(int argc, char** argv) {
    try {
      app_.parse(argc, argv);
    } catch (const CLI::Success& success) {
      return app_.exit(success);
    } catch (const CLI::ParseError& error) {
      std::string command;
      for (const CLI::App* subcommand : get_selected_commands()) command += subcommand->get_name() + " ";
      throw InputError(fmt::format("{}. See 'tropofit {}--help'", error.what(), command));
    }
    if (app_.get_subcommands().empty()) {
      fmt::print(stderr, "{}", app_.help());
      return kExitInvalidInput;
    }
    if (!arguments_.config_path.empty()) arguments_.options.read_config(arguments_.config_path);
    std::vector<std::string> explicit_names;
    for (const auto& [name, texts] : option_texts_) {
      if (texts.empty()) continue;
      arguments_.options.set(name, fmt::format("{}", fmt::join(texts, ",")));
      explicit_names.push_back(name);
    }
    if (const auto command_kind = command_kinds_.find(get_selected_commands().back());
        command_kind != command_kinds_.end()) {
      check_option_usage(arguments_.options, explicit_names, command_kind->second);
    }
    try {
      arguments_.row_count = parse_unsigned(row_count_text_, UINT32_MAX);
    } catch (const InputError& error) {
      throw InputError(fmt::format("--rows: {}", error.what()));
    }
    arguments_.command_line = argv;
    actions_.at(get_selected_commands().back())(arguments_);
    if (std::fflush(stdout) != 0) throw Error("cannot write to standard output");
    return 0;
  }

 private:
  using Action = void (*)(const Arguments&);

  void add_observation_commands() {
    const auto add_file_argument = [](CLI::App& command, const std::string& name, std::vector<std::string>& files,
                                      const std::string& help) {
      command.add_option(name, files, help)->type_name(name.starts_with('-') ? "FILE|DIR" : "")->required();
    };
    CLI::App* pairs = app_.add_subcommand("pairs", "Build a recipe's table from observations")->require_subcommand(1);
    CLI::App* command = add_command("zwd", "From radiosonde and radio-occultation files", run_pairs_zwd, pairs);
    add_file_argument(*command, "INPUT", arguments_.input_paths,
                      "Files or directories: IGRA v2, CDAAC wetPrf and wetPf2, Wegener Center, or a CSV of levels");
    add_output_option(*command, "TABLE", "The output table: .h5, .csv or .csv.gz");
    add_options(*command, kPairsZwd);

    command = add_command("pwv", "From MODIS granules and GNSS troposphere products", run_pairs_pwv, pairs);
    add_file_argument(*command, "--modis", arguments_.input_paths,
                      "MOD05_L2 and MYD05_L2 granules, and any MOD03 or MYD03");
    add_file_argument(*command, "--gnss", arguments_.gnss_paths, "SINEX_TRO, SuomiNet .plt, or a CSV of epochs");
    add_output_option(*command, "TABLE", "The output table: .h5, .csv or .csv.gz");
    add_options(*command, kPairsPwv);
    command->get_option("--stations")->description("A CSV of station,lat,lon,height, for stations without a position");

    command = add_command("calibrate", "Apply a model of the pwv recipe to MODIS granules", run_calibrate);
    add_model_argument(*command)->expected(1)->allow_extra_args(false);
    add_file_argument(*command, "GRANULE", arguments_.input_paths,
                      "Files or directories: MOD05_L2 and MYD05_L2, and any MOD03 or MYD03");
    add_output_option(*command, "OUT.nc", "The map, as CF netCDF");
    add_options(*command, kCalibrate);
    command->footer(
        "A model trained on the output of 'pairs pwv' records its field, masks and interpolation. Set those options "
        "only for other models.");
  }

  /// Returns the selected command, followed by its subcommand, if any.
  [[nodiscard]] std::vector<const CLI::App*> get_selected_commands() const {
    std::vector<const CLI::App*> command_path;
    for (const CLI::App* app = &app_; !app->get_subcommands().empty(); command_path.push_back(app)) {
      app = app->get_subcommands()[0];
    }
    return command_path;
  }

  CLI::App* add_command(const std::string& name, const std::string& help, Action action, CLI::App* parent = nullptr) {
    CLI::App* command = (parent != nullptr ? parent : &app_)->add_subcommand(name, help);
    actions_[command] = action;
    return command;
  }

  CLI::Option* add_table_argument(CLI::App& command) {
    return command.add_option("TABLE", arguments_.table_path, "CSV, HDF5 or netCDF; FILE.h5:/group selects a group")
        ->type_name("");
  }

  CLI::Option* add_model_argument(CLI::App& command) {
    return command
        .add_option("MODEL", arguments_.model_paths, "A model file from train or from a sweep's models directory")
        ->type_name("")
        ->required();
  }

  void add_overwrite_flag(CLI::App& command) {
    command.add_flag("--overwrite", arguments_.should_overwrite, "Replace existing results");
  }

  void add_output_option(CLI::App& command, const std::string& placeholder, const std::string& help) {
    command.add_option("-o,--output", arguments_.output_path, help)->type_name(placeholder)->required();
    add_overwrite_flag(command);
  }

  /// Adds the option `name` of the option table. A repeated list option is concatenated; for any other option the last
  /// value applies.
  CLI::Option* add_option(CLI::App& command, const std::string& name, bool is_single_model = false) {
    const OptionSpec& spec = *std::ranges::find(get_option_table(), name, &OptionSpec::name);
    if (spec.placeholder.empty()) {
      return command.add_flag_function(
          "--" + name,
          [this, name](std::int64_t flag_count) { option_texts_[name] = {flag_count > 0 ? "true" : "false"}; },
          spec.help);
    }
    const bool is_list = spec.placeholder.ends_with("...");
    const auto store_values = [this, name, is_list](const CLI::results_t& texts) {
      option_texts_[name].assign(is_list ? texts.begin() : texts.end() - 1, texts.end());
      return true;
    };
    return command
        .add_option(is_single_model && name == "models" ? "--model" : "--" + name, CLI::callback_t(store_values),
                    spec.help)
        ->type_name(is_single_model && name == "models" ? "NAME" : spec.placeholder)
        ->take_all();
  }

  void add_options(CLI::App& command, Command command_kind) {
    command_kinds_[&command] = command_kind;
    command.add_option("--config", arguments_.config_path, "Defaults for the options below")->type_name("FILE.toml");
    for (const OptionSpec& spec : get_option_table()) {
      if ((spec.commands & command_kind) != 0) add_option(command, spec.name, command_kind == kTrain);
    }
    if (command_kind == kSweep) {
      command.footer("VALUES are a number, a list such as 2,4,8, or a range FIRST:LAST:STEP such as 5:105:5.");
    }
  }

  CLI::App app_{"Trains, compares and applies models of atmospheric water vapour.", "tropofit"};
  std::map<const CLI::App*, Action> actions_;
  Arguments arguments_;
  std::map<const CLI::App*, Command> command_kinds_;
  std::string row_count_text_ = "203820";
  std::map<std::string, std::vector<std::string>> option_texts_;
};

int report_error(const char* message, int status) {
  std::fprintf(stderr, "tropofit: %s\n", message);
  return status;
}

}  // namespace
}  // namespace tropofit::cli

int main(int argc, char** argv) {
  using namespace tropofit::cli;
  try {
    install_signal_handlers();
    return CommandLineParser().run(argc, argv);
  } catch (const tropofit::InputError& error) {
    return report_error(error.what(), kExitInvalidInput);
  } catch (const std::bad_alloc&) {
    return report_error("out of memory. Set a lower --memory, or use a smaller grid or a larger machine", kExitFailure);
  } catch (const std::exception& error) {
    return report_error(error.what(), kExitFailure);
  }
}
