#pragma once

#include <string>
#include <string_view>

namespace tiga {

/// Loads the module `name` from the file `tiga-NAME.so` beside libtiga, and returns its `symbol`.
/// A module stays loaded, its symbols stay private, and signal handlers are left as they were.
/// `feature` is what the error calls it when this build has no such module.
void* module_symbol(std::string_view name, const char* symbol, std::string_view feature);

/// The same for a system library, which is found by its soname.
void* library_symbol(const std::string& library, const char* symbol);

} // namespace tiga
