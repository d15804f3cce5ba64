//===- Weights.cpp - The file of a program's weights ----------------------===//

#include "Runtime/Weights.h"

#include "Program/Describe.h"
#include "Runtime/Error.h"

#include <cstring>
#include <system_error>

using namespace fusion;
using namespace fusion::format;
using namespace fusion::runtime;

Weights::Weights(const ProgramT &program, std::string where)
    : path(std::move(where)), file(path) {
  std::optional<SafeTensorsIndex> parsed = SafeTensorsIndex::parse(file.bytes);
  if (parsed)
    index = std::move(*parsed);
  for (const EntryT &entry : program.targets.front().entries) {
    for (const WeightT &weight : entry.weights) {
      if (!weight.is_stored)
        continue;
      if (!parsed)
        fail(FusionErrorInvalidProgram, "cannot read ", describeWeight(weight),
             " from '", path, "': ",
             file.error ? std::generic_category().message(file.error)
                        : "it is damaged, or is not a .safetensors file");
      find(weight);
    }
  }
}

static bool hasType(const SafeTensorsIndex::Tensor &tensor,
                    const WeightT &weight) {
  const auto *name = std::ranges::find(kSafeTensorsTypes, tensor.type);
  return name != kSafeTensorsTypes.end() && tensor.shape == weight.shape &&
         canHold(getElementType(weight),
                 kElementTypes[name - kSafeTensorsTypes.begin()].type);
}

std::span<const uint8_t> Weights::find(const WeightT &weight) const {
  if (!weight.is_stored)
    return {};
  auto reject = [&](const auto &...why) {
    fail(FusionErrorInvalidProgram, describeWeight(weight), why...);
  };
  auto found = index.tensors.find(weight.name);
  if (found == index.tensors.end())
    reject(" is missing from '", path, "'");
  const auto &[type, shape, offsets] = found->second;
  if (!hasType(found->second, weight))
    reject(" is ", type, " of shape ", shape, " in '", path, "', expected ",
           kSafeTensorsTypes[static_cast<size_t>(getElementType(weight))],
           " of shape ", weight.shape);
  int64_t bytes = getBytes(weight);
  if (offsets.size() != 2 || offsets[0] < 0 || offsets[1] < offsets[0] ||
      offsets[1] - offsets[0] != bytes || offsets[1] > std::ssize(index.data))
    reject(" is damaged in '", path, "': it needs ", bytes,
           " bytes, but has the offsets ", offsets, " in ", index.data.size(),
           " bytes of data");
  return {reinterpret_cast<const uint8_t *>(index.data.data()) + offsets[0],
          static_cast<size_t>(bytes)};
}

/// Adds up words of 64 bits, the last padded with zeros. Unlike a CRC, this
/// keeps up with memory.
static uint64_t addWords(std::span<const uint8_t> bytes) {
  uint64_t sum = 0, last = 0;
  size_t whole = bytes.size() - bytes.size() % sizeof sum;
  for (size_t i = 0; i < whole; i += sizeof sum) {
    uint64_t word = 0;
    std::memcpy(&word, bytes.data() + i, sizeof word);
    sum += word;
  }
  std::memcpy(&last, bytes.data() + whole, bytes.size() - whole);
  return sum + last;
}

Inspector Weights::getChecker(const WeightT &weight) const {
  auto stated = index.metadata.find("fusion.sum:" + weight.name);
  if (!weight.is_stored || stated == index.metadata.end())
    return nullptr;
  return [this, &weight, stated, sum = uint64_t{0},
          left = getBytes(weight)](std::span<const uint8_t> piece) mutable {
    sum += addWords(piece);
    left -= std::ssize(piece);
    if (left == 0 && stated->second != concat(sum))
      fail(FusionErrorInvalidProgram, describeWeight(weight),
           " is damaged in '", path,
           "': its checksum does not match\nnote: if it was changed on "
           "purpose, drop '",
           stated->first, "' from the file's metadata");
  };
}
