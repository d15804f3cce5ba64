//===- Weights.h - The file of a program's weights ------------------------===//

#ifndef FUSION_RUNTIME_WEIGHTS_H
#define FUSION_RUNTIME_WEIGHTS_H

#include "Program/Program.h"
#include "Runtime/MappedFile.h"
#include "Runtime/SafeTensorsIndex.h"

#include <functional>
#include <span>

namespace fusion::runtime {

/// Is shown some bytes a piece at a time, in order.
using Inspector = std::function<void(std::span<const uint8_t>)>;

class Weights {
public:
  /// Maps the file, and refuses it unless its index has what `program` needs.
  /// It need not exist if that is nothing.
  Weights(const format::ProgramT &program, std::string path);

  /// Returns the bytes of `weight`, which have not been read yet. They are
  /// empty for state that starts as zeros.
  std::span<const uint8_t> find(const format::WeightT &weight) const;

  /// Returns what compares those bytes with their checksum, or null if the file
  /// has none. It fails at the last piece, and the others must be whole words.
  Inspector getChecker(const format::WeightT &weight) const;

private:
  std::string path;
  MappedFile file;
  SafeTensorsIndex index;
};

} // namespace fusion::runtime

#endif // FUSION_RUNTIME_WEIGHTS_H
