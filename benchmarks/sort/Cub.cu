//===- Cub.cu - CUB's radix sort of keys with 32-bit positions ------------===//

#include <cub/device/device_radix_sort.cuh>

#include <cuda_bf16.h>

/// With no `scratch`, it only says in `bytes` how much that must hold.
#define DEFINE_SORT(name, Key)                                                 \
  extern "C" int name(void *scratch, size_t *bytes, const Key *keys,           \
                      Key *sorted, const int *positions, int *order,           \
                      int length) {                                            \
    return cub::DeviceRadixSort::SortPairs(scratch, *bytes, keys, sorted,      \
                                           positions, order, length);          \
  }

DEFINE_SORT(sort_bf16, __nv_bfloat16)
DEFINE_SORT(sort_f32, float)
DEFINE_SORT(sort_i64, int64_t)
