//===- Key.h - Bytes that tell structures apart ---------------------------===//

#ifndef FUSION_SUPPORT_KEY_H
#define FUSION_SUPPORT_KEY_H

#include <string>

namespace mlir::fusion {

/// Appends the bytes of each field, which must have no padding.
template <typename... Fields>
void addToKey(std::string &key, const Fields &...fields) {
  // NOLINTNEXTLINE(bugprone-sizeof-expression): a pointer is a field too.
  (key.append(reinterpret_cast<const char *>(&fields), sizeof(fields)), ...);
}

template <typename List>
void addListToKey(std::string &key, const List &list) {
  addToKey(key, list.size());
  for (const auto &item : list)
    addToKey(key, item);
}

} // namespace mlir::fusion

#endif // FUSION_SUPPORT_KEY_H
