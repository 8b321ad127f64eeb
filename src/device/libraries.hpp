#pragma once

// NVIDIA's libraries are found when they are first needed, so one build serves hosts without them.

#include <string>
#include <vector>

#include "base/module.hpp"

namespace tiga::device {

/// Adds a folder of NVIDIA's wheels, the `nvidia` of a site-packages, to those that are searched.
void add_wheel_folder(const std::string& folder);

class Library {
public:
  /// Loads `chosen` if that is not empty. Otherwise it takes the first of `names` that the system's
  /// loader, a CUDA toolkit or a wheel has. The error ends with `remedy`.
  Library(const std::string& chosen, const std::vector<std::string>& names,
          std::string_view remedy);

  const std::string& path() const { return path_; }

  struct Symbol {
    void* address;
    template <class Function> operator Function*() const {
      return reinterpret_cast<Function*>(address);
    }
  };

  Symbol operator[](const char* name) const { return {library_symbol(path_, name)}; }

private:
  std::string path_;
};

} // namespace tiga::device
