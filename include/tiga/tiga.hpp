#pragma once

// The whole C++ interface.

#include "tiga/builder.hpp"
#include "tiga/error.hpp"
#include "tiga/executable.hpp"
#include "tiga/files.hpp"
#include "tiga/job_file.hpp"
#include "tiga/programs.hpp"
