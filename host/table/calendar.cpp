// Parses and formats dates, times of day and CF time units.
#include "table/calendar.hpp"

#include <date/date.h>
#include <date/julian.h>
#include <fmt/compile.h>
#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <charconv>
#include <cmath>

#include "base/ascii.hpp"
#include "tropofit/error.hpp"

namespace tropofit {
namespace {

/// About 28,000 years. The date library stores years in 16 bits, and a count of microseconds must fit in 64 bits.
constexpr double kMaxAbsoluteSeconds = 9e11;

double to_epoch_seconds(date::sys_days day) { return day.time_since_epoch().count() * kSecondsPerDay; }

date::year_month_day to_year_month_day(double seconds) {
  return date::sys_days(date::days(static_cast<int>(std::floor(seconds / kSecondsPerDay))));
}

/// Consumes the fields of a date from the start of a string. The date library's stream parser is too slow for tables.
class DateScanner {
 public:
  struct DigitRun {
    int value = 0, digit_count = 0;
  };

  explicit DateScanner(std::string_view text) : remaining_(trim_whitespace(text)) {}

  [[nodiscard]] bool is_at_end() const { return remaining_.empty(); }

  /// Consumes and returns the next character if it is in `candidates`. Returns 0 otherwise.
  char consume_char(std::string_view candidates) {
    for (const char candidate : candidates) {
      if (remaining_.starts_with(candidate)) {
        remaining_.remove_prefix(1);
        return candidate;
      }
    }
    return 0;
  }

  void skip_chars(std::string_view candidates) {
    while (consume_char(candidates) != 0) {
    }
  }

  DigitRun scan_digits(int max_digit_count) {
    DigitRun digits;
    for (; digits.digit_count < max_digit_count && !is_at_end() && is_digit(remaining_.front());
         ++digits.digit_count, remaining_.remove_prefix(1)) {
      digits.value = 10 * digits.value + (remaining_.front() - '0');
    }
    return digits;
  }

  std::string_view scan_word() {
    const std::string_view word(remaining_.begin(), std::ranges::find_if_not(remaining_, is_letter));
    remaining_.remove_prefix(word.size());
    return word;
  }

 private:
  std::string_view remaining_;
};

/// Returns 1 to 12 if `word` is an English month name or a prefix of at least three letters, and 0 otherwise.
int parse_month_name(std::string_view word) {
  constexpr std::array<std::string_view, 12> kMonthNames{"january",   "february", "march",    "april",
                                                         "may",       "june",     "july",     "august",
                                                         "september", "october",  "november", "december"};
  for (int month = 0; month < 12 && word.size() >= 3; ++month) {
    if (equals_ignore_case(word, kMonthNames[month].substr(0, word.size()))) return month + 1;
  }
  return 0;
}

/// Returns the UTC offset in seconds of a zone such as +05:30 or -0600, or 0 if absent. The zone must end the input.
std::optional<double> scan_utc_offset(DateScanner& scanner) {
  if (scanner.is_at_end()) return 0;
  const char sign = scanner.consume_char("+-");
  const auto hours = scanner.scan_digits(2);
  scanner.consume_char(":");
  const auto minutes = scanner.scan_digits(2);
  if (sign == 0 || hours.digit_count == 0 || hours.value > 14 || minutes.value > 59) return std::nullopt;
  scanner.skip_chars(" ");
  if (!scanner.is_at_end() && !(equals_ignore_case(scanner.scan_word(), "utc") && scanner.is_at_end())) {
    return std::nullopt;
  }
  return (sign == '-' ? -60 : 60) * (60 * hours.value + minutes.value);
}

/// Parses the remaining input as a time of day, and returns the seconds after midnight UTC.
std::optional<double> scan_time_of_day(DateScanner& scanner) {
  if (scanner.is_at_end()) return 0;
  const bool has_separator = scanner.consume_char("Tt _,") != 0;
  scanner.skip_chars(" ");
  auto hour = scanner.scan_digits(2);
  if (hour.digit_count > 0 && !has_separator) return std::nullopt;
  const bool has_colon = scanner.consume_char(":") != 0;
  const auto minute = scanner.scan_digits(2);
  if (has_colon && (hour.digit_count == 0 || minute.digit_count == 0)) return std::nullopt;
  scanner.consume_char(":");
  const auto integer_second = scanner.scan_digits(2);
  double second = integer_second.value;
  if (integer_second.digit_count > 0 && scanner.consume_char(".,") != 0) {
    const auto fraction = scanner.scan_digits(9);
    second += fraction.value / std::pow(10.0, fraction.digit_count);
    scanner.skip_chars("0123456789");
  }
  scanner.skip_chars(" ");
  std::string_view word = scanner.scan_word();
  if (equals_any_ignore_case(word, {"am", "pm"})) {
    if (hour.value < 1 || hour.value > 12) return std::nullopt;
    hour.value = hour.value % 12 + (equals_ignore_case(word, "pm") ? 12 : 0);
    scanner.skip_chars(" ");
    word = scanner.scan_word();
  }
  const auto offset = scan_utc_offset(scanner);
  const double time_of_day = 3600 * hour.value + 60 * minute.value + second;
  const bool is_valid = minute.value < 60 && second < 61 && (hour.value < 24 || time_of_day == kSecondsPerDay);
  if (!is_valid || !offset || !equals_any_ignore_case(word, {"", "z", "utc", "gmt"})) return std::nullopt;
  return time_of_day - *offset;
}

std::optional<double> scan_time_on_date(CivilDate civil_date, DateScanner& scanner) {
  const auto day = date::year(civil_date.year) / civil_date.month / civil_date.day;
  const auto time_of_day = scan_time_of_day(scanner);
  if (!day.ok() || !time_of_day) return std::nullopt;
  return to_epoch_seconds(day) + *time_of_day;
}

std::optional<CivilDate> scan_year_first(DateScanner& scanner, int min_year_digit_count) {
  const auto year = scanner.scan_digits(4);
  const char separator = scanner.consume_char("-/.");
  const int month = scanner.scan_digits(2).value;
  if (year.digit_count < min_year_digit_count || scanner.consume_char("-/.") != separator) return std::nullopt;
  const auto day = scanner.scan_digits(2);
  // Without separators, a date needs a following T, as in 20190113T06: 20190113 alone is a number.
  if (separator == 0 && (day.digit_count != 2 || DateScanner(scanner).consume_char("T") == 0)) return std::nullopt;
  return CivilDate{year.value, month, day.value};
}

std::optional<CivilDate> scan_year_last(DateScanner& scanner, DateOrder order) {
  CivilDate civil_date{.month = parse_month_name(scanner.scan_word())};
  if (civil_date.month != 0) scanner.skip_chars(" .-");
  civil_date.day = scanner.scan_digits(2).value;
  const char separator = scanner.consume_char("-/., ");
  scanner.skip_chars(" ");
  if (civil_date.month == 0) {
    const std::string_view word = scanner.scan_word();
    civil_date.month = word.empty() ? scanner.scan_digits(2).value : parse_month_name(word);
    if (word.empty()) {
      if (order == DateOrder::kUnknown || separator == ' ' || separator == ',' ||
          scanner.consume_char("-/.") != separator) {
        return std::nullopt;
      }
      if (order == DateOrder::kMonthFirst) std::swap(civil_date.day, civil_date.month);
    }
    scanner.skip_chars("-/., ");
  }
  const auto year = scanner.scan_digits(4);
  if (separator == 0 || (year.digit_count != 2 && year.digit_count != 4)) return std::nullopt;
  // Two-digit years map to 1969 through 2068, as in POSIX.
  civil_date.year = year.digit_count == 4 ? year.value : year.value + (year.value < 69 ? 2000 : 1900);
  return civil_date;
}

std::optional<TimeUnits> parse_time_step(std::string_view unit) {
  if (unit.size() > 2 && (unit.ends_with('s') || unit.ends_with('S'))) unit.remove_suffix(1);
  if (equals_any_ignore_case(unit, {"week"})) return TimeUnits{0, 7 * kSecondsPerDay, 1};
  if (equals_any_ignore_case(unit, {"day", "d"})) return TimeUnits{0, kSecondsPerDay, 1};
  if (equals_any_ignore_case(unit, {"hour", "hr", "h"})) return TimeUnits{0, 3600, 1};
  if (equals_any_ignore_case(unit, {"minute", "min"})) return TimeUnits{0, 60, 1};
  if (equals_any_ignore_case(unit, {"second", "sec", "s"})) return TimeUnits{0, 1, 1};
  if (equals_any_ignore_case(unit, {"millisecond", "msec", "ms"})) return TimeUnits{0, 1, 1'000};
  if (equals_any_ignore_case(unit, {"microsecond", "usec", "us"})) return TimeUnits{0, 1, 1'000'000};
  if (equals_any_ignore_case(unit, {"nanosecond", "nsec", "ns"})) return TimeUnits{0, 1, 1'000'000'000};
  return std::nullopt;
}

}  // namespace

CivilDate to_civil_date(double seconds) {
  const auto day = to_year_month_day(seconds);
  return {static_cast<int>(day.year()), static_cast<int>(static_cast<unsigned>(day.month())),
          static_cast<int>(static_cast<unsigned>(day.day()))};
}

double get_midnight_seconds(int year, int month, int day) {
  if (year < 1 || year > 9999 || month < 1 || month > 12 || day < 1 || day > 31) return NAN;
  const date::year_month_day civil_date = date::year(year) / month / day;
  return civil_date.ok() ? to_epoch_seconds(civil_date) : NAN;
}

double compute_day_of_year(double seconds) {
  if (!(std::abs(seconds) < kMaxAbsoluteSeconds)) return NAN;
  return 1 + (seconds - to_epoch_seconds(to_year_month_day(seconds).year() / 1 / 1)) / kSecondsPerDay;
}

std::string format_time(double seconds) {
  if (!(std::abs(seconds) < kMaxAbsoluteSeconds)) return fmt::to_string(seconds);
  double integer_seconds = std::floor(seconds);
  auto microseconds = std::lround((seconds - integer_seconds) * 1e6);
  if (microseconds == 1'000'000) {
    integer_seconds += 1;
    microseconds = 0;
  }
  const auto [year, month, day] = to_civil_date(integer_seconds);
  const auto time_of_day =
      static_cast<int>(integer_seconds - kSecondsPerDay * std::floor(integer_seconds / kSecondsPerDay));
  std::array<char, 32> text{};
  char* end = fmt::format_to(text.data(), FMT_COMPILE("{:04}-{:02}-{:02}T{:02}:{:02}:{:02}"), year, month, day,
                             time_of_day / 3600, time_of_day / 60 % 60, time_of_day % 60);
  if (microseconds != 0) {
    end = fmt::format_to(end, FMT_COMPILE(".{:06}"), microseconds);
    while (end[-1] == '0') --end;
  }
  *end++ = 'Z';
  return {text.data(), end};
}

// Flattening keeps the scanner in registers.
[[gnu::flatten]] std::optional<double> parse_iso_time(std::string_view text) {
  DateScanner scanner(text);
  const auto civil_date = scan_year_first(scanner, 4);
  return civil_date ? scan_time_on_date(*civil_date, scanner) : std::nullopt;
}

std::optional<double> parse_time(std::string_view text, DateOrder order) {
  if (const auto time = parse_iso_time(text)) return time;
  DateScanner scanner(text);
  const auto civil_date = scan_year_last(scanner, order);
  return civil_date ? scan_time_on_date(*civil_date, scanner) : std::nullopt;
}

std::optional<double> decode_compact_time(double digits) {
  if (!(digits >= 1e7 && digits < 1e14) || digits != std::trunc(digits)) return std::nullopt;
  auto padded = static_cast<std::int64_t>(digits);
  while (padded < 10'000'000'000'000) padded *= 100;
  const auto get_field = [&](std::int64_t divisor) { return static_cast<int>(padded / divisor % 100); };
  const std::int64_t year = padded / 10'000'000'000;
  // A ten-digit number that starts with 18 or 19 may be a Unix timestamp.
  const bool has_ten_digits = digits >= 1e9 && digits < 1e10;
  if (year < (has_ten_digits ? 1950 : 1800) || year > 2199) return std::nullopt;
  const double midnight = get_midnight_seconds(static_cast<int>(year), get_field(100'000'000), get_field(1'000'000));
  const int time_of_day = 3600 * get_field(10'000) + 60 * get_field(100) + get_field(1);
  if (std::isnan(midnight) || get_field(100) > 59 || get_field(1) > 60 || time_of_day > kSecondsPerDay) {
    return std::nullopt;
  }
  return midnight + time_of_day;
}

std::optional<double> parse_compact_time(std::string_view text) {
  constexpr std::size_t kDateDigitCount = 8;
  if (text.ends_with(".0")) text.remove_suffix(2);
  if (std::int64_t digits = 0; is_digit_string(text)) {
    std::from_chars(text.data(), text.data() + text.size(), digits);
    return decode_compact_time(static_cast<double>(digits));
  }
  if (text.size() <= kDateDigitCount + 1 || !std::string_view(" _-").contains(text[kDateDigitCount])) {
    return std::nullopt;
  }
  const std::optional<double> date = parse_compact_time(text.substr(0, kDateDigitCount));
  const std::optional<double> time_of_day = date ? parse_time_of_day(text.substr(kDateDigitCount + 1)) : std::nullopt;
  return time_of_day ? std::optional(*date + *time_of_day) : std::nullopt;
}

bool is_real_calendar(std::string_view calendar) {
  return equals_any_ignore_case(calendar, {"", "standard", "gregorian", "proleptic_gregorian"});
}

std::optional<double> parse_time_of_day(std::string_view text) {
  text = trim_whitespace(text);
  const std::size_t digit_count = std::ranges::find_if_not(text, is_digit) - text.begin();
  // 630 means 0630. A date such as 12-01 must not be parsed as a time with a UTC offset.
  if (digit_count == 0 || digit_count > 6 || text.substr(digit_count).starts_with('-')) return std::nullopt;
  const std::string padded = fmt::format("T{}{}", digit_count % 2 == 1 ? "0" : "", text);
  DateScanner scanner(padded);
  return scan_time_of_day(scanner);
}

std::optional<TimeUnits> parse_time_units(std::string_view units, std::string_view calendar) {
  DateScanner scanner(units);
  auto step = parse_time_step(scanner.scan_word());
  scanner.skip_chars(" ");
  if (!step || !equals_ignore_case(scanner.scan_word(), "since")) return std::nullopt;
  const bool is_julian_before_1582 = !equals_ignore_case(calendar, "proleptic_gregorian");
  if (!is_real_calendar(calendar)) {
    throw InputError(
        fmt::format("calendar '{}' has no UTC times. Convert the file to the standard calendar, e.g. with xarray's "
                    "convert_calendar",
                    calendar));
  }
  scanner.skip_chars(" ");
  const auto civil_date = scan_year_first(scanner, 1);
  const auto epoch = civil_date ? scan_time_on_date(*civil_date, scanner) : std::nullopt;
  // UDUNITS allows a zone without a sign, as in ARM's "seconds since 2019-01-01 00:00:00 0:00".
  const std::size_t zone_offset = trim_whitespace(units).rfind(' ') + 1;
  if (civil_date && !epoch && trim_whitespace(units).substr(0, zone_offset).contains(':') &&
      is_digit(trim_whitespace(units)[zone_offset])) {
    return parse_time_units(std::string(trim_whitespace(units)).insert(zone_offset, "+"), calendar);
  }
  if (!epoch) return std::nullopt;
  step->epoch = *epoch;
  const auto gregorian = date::year(civil_date->year) / civil_date->month / civil_date->day;
  if (is_julian_before_1582 && gregorian < date::year(1582) / 10 / 15) {
    step->epoch += to_epoch_seconds(julian::year(civil_date->year) / civil_date->month / civil_date->day) -
                   to_epoch_seconds(gregorian);
  }
  return step;
}

}  // namespace tropofit
