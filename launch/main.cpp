// tiga-run: starts a rank, runs one command, and reports an error once for the whole job.

#include <csignal>
#include <cstdio>
#include <thread>

#include <malloc.h>

#include "base/fail.hpp"
#include "launch/commands.hpp"
#include "launch/progress_display.hpp"
#include "launch/signals.hpp"

namespace tiga::launch {
namespace {

void say(std::string_view kind, std::string_view message) {
  std::fputs(fmt::format("tiga-run: {}: {}\n", kind, message).c_str(), stderr);
}

int exit_status(const Error& error) {
  return error.kind() == ErrorKind::input || error.kind() == ErrorKind::budget ? 2 : 1;
}

/// Lets the rank that reports an error do so before this one's exit makes the launcher end the job.
/// Ranks that were started by hand each have a terminal of their own, so they all report it.
int fail_together(Runtime& runtime, const Error& error, bool started_by_hand) {
  const bool reports = started_by_hand || error.origin().value_or(runtime.rank()) == runtime.rank();
  if (reports) {
    say("error", error.what());
  }
  if (error.origin() && !runtime.failed()) {
    runtime.close();
  } else if (!reports) {
    std::this_thread::sleep_for(std::chrono::seconds(1));
  }
  return exit_status(error);
}

/// Left alone, malloc keeps freed blocks of any size for each thread, outside the budget.
void return_freed_memory(std::size_t budget) {
  const auto longest_kept =
      static_cast<int>(std::clamp<std::size_t>(budget / 256, 1 << 17, 1 << 23));
  mallopt(M_MMAP_THRESHOLD, longest_kept);
  mallopt(M_TRIM_THRESHOLD, 2 * longest_kept);
}

int run(std::span<const char* const> arguments) {
  // Wrong usage waits until the ranks have met, so that they can report it once.
  Options options;
  std::exception_ptr wrong_usage;
  try {
    options = parse_options(arguments);
  } catch (const Error&) {
    wrong_usage = std::current_exception();
  }

  if (options.runtime.memory) {
    return_freed_memory(*options.runtime.memory);
  }
  if (!options.checkpoints.path.empty()) {
    catch_signals();
  }
  ProgressDisplay display;
  bool speaks = false;
  options.runtime.progress = [&](std::string_view stage, std::int64_t done, std::int64_t total) {
    if (speaks) {
      display.update(stage, done, total);
    }
  };
  const auto runtime = std::make_unique<Runtime>(options.runtime);
  speaks = runtime->rank() == 0;
  try {
    runtime->agree([&] {
      if (wrong_usage) {
        std::rethrow_exception(wrong_usage);
      }
    });
    const auto tell = [&](std::string_view kind, const std::string& message) {
      if (speaks) {
        display.clear();
        say(kind, message);
      }
    };
    options.checkpoints.note = [&](const std::string& note) { tell("note", note); };
    const auto warn = [&](const std::string& warning) { tell("warning", warning); };
    const std::string summary = options.command == Command::message
                                    ? options.message
                                    : run_command(*runtime, options, warn);
    runtime->close();
    display.clear();
    if (speaks && (std::fputs(summary.c_str(), stdout) < 0 || std::fflush(stdout) != 0)) {
      fail("cannot write to standard output: {}", system_message(errno));
    }
    return 0;
  } catch (...) {
    display.clear();
    return fail_together(*runtime, current_error(), options.runtime.rank.has_value());
  }
}

} // namespace
} // namespace tiga::launch

int main(int count, char** arguments) {
  // Passing the limit on file sizes is then an error that can be reported and cleaned up after.
  std::signal(SIGXFSZ, SIG_IGN);
  try {
    return tiga::launch::run({arguments, static_cast<std::size_t>(count)});
  } catch (const tiga::Error& error) {
    tiga::launch::say("error", error.what());
    return tiga::launch::exit_status(error);
  } catch (const std::exception& error) {
    tiga::launch::say("error", error.what());
    return 1;
  }
}
