//===- Scouts.h - What neighbouring blocks share ----------------*- C++ -*-===//
//
// A sample's blocks are far apart, so it cannot show what resident blocks have
// in common. Scouts are a few waves of consecutive clusters that each run only
// through their first reads. They write nothing, and their faults do not count.
//
//===----------------------------------------------------------------------===//

#ifndef FUSION_SIMULATOR_MACHINE_SCOUTS_H
#define FUSION_SIMULATOR_MACHINE_SCOUTS_H

#include "Simulator/Machine/Access.h"
#include "Simulator/Machine/Launch.h"

namespace fusion::sim {

class Scouts {
public:
  /// Adds each buffer's `sharing` to the counters of a launch that has run, if
  /// its blocks share more than L2 is sure to keep.
  static void survey(Launch &finished);

  /// Ends the block, by a Failure, unless it may make this global access.
  void admit(const Block &block, Mask lanes, const Access &access);
  /// Whether those that the running cluster could share with have run.
  bool isPastFirstWave() const { return hasPredecessors; }

private:
  explicit Scouts(const Launch &finished);
  void run(Cluster &cluster);
  bool takeTurn(Block &block);

  Options options;
  Launch launch;
  bool hasPredecessors = false;
  /// By rank: what a block may still read. It is negative once it has ended.
  std::vector<int64_t> bytesLeft;
};

} // namespace fusion::sim

#endif // FUSION_SIMULATOR_MACHINE_SCOUTS_H
