#pragma once

#include "runtime/halo_exchange.hpp"
#include "runtime/loop.hpp"
#include "runtime/plan.hpp"

namespace tiga::runtime {

/// Fills a Plan with the buffers and tasks of its program.
class Planner {
public:
  Planner(Plan& plan, const ExecutableOptions& options);

  /// Collective. Returns the kernels that the tasks expect, in order.
  std::vector<KernelRequest> plan(const Graphs& graphs);

private:
  /// Where a value is kept.
  struct Home {
    Buffer* buffer = nullptr;
    std::size_t depth = 0; ///< How many loops stand around its definition.
    /// Whether a task fills it each time its region runs, so that a loop may take its memory.
    bool refilled = false;
    bool fixed = false; ///< Whether it holds its value already, and always will.
  };

  /// This rank's rows of a space. In a renumbered one, `old_rows` has the caller's row of each,
  /// on the plan's device.
  struct Rows {
    std::int64_t count = 0;
    IndexArray old_rows = {};
  };

  struct BoundRelation {
    PreparedGraph* graph;
    bool transposed = false;
    const partition::NodeOrder* order = nullptr;
  };

  /// A launch, and the buffers from which its arguments are read each time.
  struct Call {
    std::size_t kernel = 0;
    std::vector<const Buffer*> inputs;
    /// For the interior and the boundary, beside the inputs. Null for those that have none.
    std::array<std::vector<const Buffer*>, 2> ghosts;
    std::vector<const Buffer*> results;
    KernelArguments arguments;

    /// Its arguments, at what the buffers now hold.
    const KernelArguments& pointed(Phase phase);
  };

  /// A halo on its way, and the task that sends it.
  struct Flight {
    std::shared_ptr<HaloExchange> halo;
    std::size_t task;
  };

  /// A task graph under construction: the program's, or that of a loop around the current place.
  struct OpenGraph {
    TaskGraph tasks;
    std::string outline;
  };

  void bind_relations(const Graphs& graphs);
  void declare_space(const std::string& space, std::int64_t count);
  void choose_node_orders();
  void plan_input(ir::ValueId value, const std::string& name);
  void plan_output(ir::ValueId value, const std::string& name);
  void plan_region(const ir::Region& region);
  void free_after_last_use(const ir::Op& op);
  void plan_degree(const ir::Op& op);
  void plan_all_reduce(const ir::Op& op);
  void plan_apply(const ir::Op& op);
  void plan_apply_across_ranks(const ir::Op& op);
  void plan_paged_apply(const ir::Op& op, const graph::StoredRows& stored);
  void plan_map(const ir::Op& op);
  void plan_loop(const ir::Op& op);
  void plan_wavefront(Loop& loop);
  void plan_reverse(const ir::Op& op);
  void plan_frontier(const ir::Op& op);
  void plan_components(const ir::Op& op);
  void plan_regroup(const ir::Op& op);
  void plan_require(const ir::Op& op);

  bool follows_frontier(const ir::Op& op) const;
  bool can_run_as_wavefront(const ir::Op& loop, const Step& step) const;
  bool is_repeated(const ir::Op& apply) const;
  std::uint64_t signature_of(const ir::Op& apply) const;
  bool sends_hubs_first(const ir::Op& apply) const;
  KernelRequest request_for(const ir::Op& apply, Layouts& layouts);
  Flight send_halo(const ir::Op& op, const partition::HaloMap& map,
                   HaloExchange::Direction direction, std::vector<const Buffer*> fields,
                   const ir::ValueIds& like);
  Flight fetch_ghosts(const ir::Op& op, const partition::HaloMap& map, ir::Access access,
                      std::vector<const Buffer*>& by_read);
  std::size_t add_unpack(const Flight& flight);
  std::size_t add_interior(std::function<void()> launch, const Flight& beside,
                           std::string_view note);

  /// Without `results`, the operation's results get their homes.
  std::shared_ptr<Call> make_call(const KernelRequest& request,
                                  std::vector<const Buffer*> results = {});
  std::function<void()> launcher(std::shared_ptr<Call> call, Phase phase);
  const Buffer* arranged(ir::ValueId field, const graph::Layout& layout);
  std::vector<Buffer*> take_initial_state(const ir::Op& loop);
  Step plan_step(const ir::Region& region, const std::vector<Buffer*>& arguments, bool is_condition,
                 std::string& outline);
  void add_loop(const ir::Op& op, const Step& last, std::function<void()> run,
                std::string_view note, const std::string& outline);

  const Rows& rows_of(const std::string& space) const;
  std::size_t bytes_of(ir::ValueId value) const;
  bool is_pageable(ir::ValueId value) const;
  Buffer* new_buffer(std::size_t bytes, bool pageable = false);
  Buffer* new_transient(std::size_t bytes, bool pageable = false);
  Buffer* new_scratch(std::size_t bytes, bool pageable = false);
  Buffer* new_home(ir::ValueId value);
  Buffer* copy_of(ir::ValueId value);
  Plan::Port port_for(ir::ValueId value, const std::string& name);

  /// Appends a task to the innermost open graph, or to the one at `depth`. Returns its position.
  std::size_t add_task(Task task, std::string_view note = {},
                       std::optional<std::size_t> depth = {});

  Plan& plan_;
  const ir::Program& program_;
  const Executor& executor_;
  Device device_;
  comm::Communicator& comm_;
  const ExecutableOptions& options_;
  bool loops_;
  int outermost_loops_ = 0;
  bool pages_ = false; // whether fields can be on disk
  std::vector<int> uses_;
  std::vector<Home> homes_;
  std::map<std::string, Rows> spaces_;
  std::map<ir::ValueId, BoundRelation> relations_;
  std::map<std::pair<ir::ValueId, const graph::Layout*>, const Buffer*> arranged_;
  std::vector<OpenGraph> open_;
  std::vector<Transient> unallocated_; // the next task allocates these
  std::vector<KernelRequest> requests_;
  std::shared_ptr<Call> last_call_;
};

} // namespace tiga::runtime
