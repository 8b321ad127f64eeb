#include "storage/hdf5_layout.hpp"

#include <fmt/ranges.h>

#include "base/fail.hpp"
#include "storage/edge_names.hpp"

namespace tiga::storage {
namespace {

using Form = Hdf5Layout::Form;
using Names = std::span<const std::string_view>;

template <class... Words> constexpr auto names(Words... words) {
  return std::array{std::string_view(words)...};
}

constexpr auto pointer_names = names("indptr", "ptr", "offset");
constexpr auto row_pointer_names = names("rowptr", "rowpointer", "rowoffset", "crowindices");
constexpr auto column_pointer_names =
    names("colptr", "colpointer", "coloffset", "columnoffset", "ccolindices");
constexpr auto index_names = names("indices");
constexpr auto row_names = names("row", "rowidx", "rowind", "rowindex", "rowindices");
constexpr auto column_names =
    names("col", "column", "colidx", "colind", "colindex", "colindices", "columnindices");
constexpr auto value_names = names("data", "val");
constexpr auto edge_index_names = names("edgeindex");
constexpr auto edge_pair_names = names("edges", "edgelist");

/// The datasets that make a form. Either list of names will do for the second.
struct Pattern {
  Form form;
  Names first;
  Names second = {};
  Names other_second = {};
};

constexpr auto patterns = std::to_array<Pattern>({
    {Form::csr, pointer_names, index_names, column_names},
    {Form::csc, pointer_names, row_names},
    {Form::csr, row_pointer_names, index_names, column_names},
    {Form::csc, column_pointer_names, index_names, row_names},
    {Form::coo, row_names, column_names},
    {Form::edge_arrays, source_names, destination_names},
    {Form::edge_index, edge_index_names},
    {Form::edge_pairs, edge_pair_names},
});

/// An array is often named in the plural.
bool has_name(std::string_view member, Names known) {
  return !member.ends_with('/') &&
         (is_called(member, known) || (lower_case(member).ends_with('s') &&
                                       is_called(member.substr(0, member.size() - 1), known)));
}

class LayoutFinder {
public:
  LayoutFinder(const DatasetGroup& group, const std::string& name)
      : group_(group), name_(name), members_(group.members()) {}

  Hdf5Layout by_known_names() const {
    std::vector<Hdf5Layout> found;
    for (const Pattern& pattern : patterns) {
      const std::vector<std::string> seconds = pattern.second.empty()
                                                   ? std::vector<std::string>(1)
                                                   : named(pattern.second, pattern.other_second);
      for (const std::string& first : named(pattern.first)) {
        for (const std::string& second : seconds) {
          found.push_back({pattern.form, first, second});
        }
      }
    }
    if (found.empty()) {
      reject("{} has no indptr and indices, source and target, or edge_index; it has {}. Name a "
             "group as in FILE:/GROUP, or datasets with --columns SRC,DST[,WEIGHT]",
             name_, listing());
    }
    if (found.size() > 1) {
      const auto shown = [](const Hdf5Layout& layout) {
        return excerpt(layout.second.empty() ? layout.first : layout.first + ',' + layout.second);
      };
      reject("in {}, both {} and {} could be the graph; choose with --columns", name_,
             shown(found[0]), shown(found[1]));
    }
    const std::vector<std::string> weights = named(weight_names, value_names);
    if (weights.size() > 1) {
      reject("in {}, both {} and {} could be the weights; choose with --columns", name_,
             excerpt(weights[0]), excerpt(weights[1]));
    }
    found[0].weights = weights.empty() ? "" : weights[0];
    return found[0];
  }

  /// They are sources and destinations, unless the first is named as offsets or as a table.
  Hdf5Layout as_asked(std::span<const std::string> chosen) const {
    for (const std::string& dataset : chosen) {
      if (std::ranges::count(members_, dataset) == 0) {
        reject("{} has no dataset {}; it has {}", name_, excerpt(dataset), listing());
      }
      if (std::ranges::count(chosen, dataset) > 1) {
        reject("--columns names a dataset twice");
      }
    }
    const auto* pattern = std::ranges::find_if(patterns, [&](const Pattern& known) {
      return known.form != Form::coo && has_name(chosen[0], known.first);
    });
    const std::size_t id_datasets = pattern != patterns.end() && pattern->second.empty() ? 1 : 2;
    if (chosen.size() != id_datasets && chosen.size() != id_datasets + 1) {
      reject("--columns takes SRC,DST[,WEIGHT], or an edge_index in place of SRC,DST");
    }
    return {pattern != patterns.end() ? pattern->form : Form::edge_arrays, chosen[0],
            id_datasets == 2 ? chosen[1] : "", chosen.size() > id_datasets ? chosen.back() : ""};
  }

  /// Whether a compressed matrix has rows or columns. All that says so must say the same.
  Form compression_of(const Hdf5Layout& layout) const {
    Form form = layout.form;
    std::string witness;
    if (!has_name(layout.first, pointer_names)) {
      witness = layout.first;
    } else if (has_name(layout.second, row_names) || has_name(layout.second, column_names)) {
      witness = layout.second;
      form = has_name(witness, row_names) ? Form::csc : Form::csr;
    }
    for (const char* marker : {"format", "h5sparse_format", "encoding-type"}) {
      for (const DatasetGroup::Note& note : group_.notes(marker)) {
        const auto* text = std::get_if<std::string>(&note);
        const std::string kind = text != nullptr ? lower_case(*text) : "";
        if (!kind.starts_with("csr") && !kind.starts_with("csc")) {
          reject("the {} of {} is {}, but must be csr or csc", marker, name_,
                 text != nullptr ? excerpt(*text) : "not a word");
        }
        const Form said = kind.starts_with("csr") ? Form::csr : Form::csc;
        if (!witness.empty() && said != form) {
          reject("the {} of {} is {}, but its {} says otherwise", marker, name_, excerpt(kind),
                 excerpt(witness));
        }
        form = said;
        witness = marker;
      }
    }
    return form;
  }

  /// Beside a list of edges, a shape could be that of anything, so only a matrix's counts.
  std::optional<std::array<std::int64_t, 2>> shape_of(const Hdf5Layout& layout) const {
    constexpr std::int64_t largest = std::int64_t{1} << 48;
    std::optional<std::array<std::int64_t, 2>> shape;
    const auto look_at = [&](const char* key, std::size_t count) {
      for (const DatasetGroup::Note& note : group_.notes(key)) {
        const auto* sizes = std::get_if<std::vector<std::int64_t>>(&note);
        if (sizes == nullptr || sizes->size() != count || std::ranges::min(*sizes) < 0 ||
            std::ranges::max(*sizes) > largest) {
          reject("the {} of {} must be {} from 0 to {}", key, name_,
                 count == 1 ? "an integer" : "two integers", largest);
        }
        const std::array said{sizes->front(), sizes->back()};
        if (shape && said != *shape) {
          reject("{} has two sizes, {} and {}", name_, *shape, *sizes);
        }
        shape = said;
      }
    };
    if (layout.is_matrix()) {
      look_at("shape", 2);
      look_at("h5sparse_shape", 2);
    }
    for (const char* key : {"num_nodes", "num_vertices", "n_nodes", "n_vertices"}) {
      look_at(key, 1);
    }
    return shape;
  }

private:
  std::vector<std::string> named(Names known, Names more = {}) const {
    std::vector<std::string> found = members_;
    std::erase_if(found, [&](const std::string& member) {
      return !has_name(member, known) && !has_name(member, more);
    });
    return found;
  }

  std::string listing() const {
    constexpr std::size_t most = 8;
    std::vector<std::string> shown(std::min(members_.size(), most));
    std::ranges::transform(std::span(members_).first(shown.size()), shown.begin(), excerpt);
    return shown.empty()
               ? "nothing"
               : fmt::format("{}{}", fmt::join(shown, ", "), members_.size() > most ? ", ..." : "");
  }

  const DatasetGroup& group_;
  const std::string& name_;
  std::vector<std::string> members_;
};

} // namespace

Hdf5Layout find_layout(const DatasetGroup& group, const std::string& name,
                       const std::vector<std::string>& chosen) {
  const LayoutFinder finder(group, name);
  Hdf5Layout layout = chosen.empty() ? finder.by_known_names() : finder.as_asked(chosen);
  if (layout.is_compressed()) {
    layout.form = finder.compression_of(layout);
  }
  layout.shape = finder.shape_of(layout);
  return layout;
}

} // namespace tiga::storage
