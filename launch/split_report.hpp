#pragma once

#include "launch/report.hpp"

namespace tiga::launch {

/// The figures of a split, for the report. A ghost takes `row_bytes` in each exchange.
Json figures_of(const Split& split, std::int64_t row_bytes);

/// The same for people.
std::string describe_split(const Json& figures);

} // namespace tiga::launch
