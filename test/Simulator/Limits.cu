//===- Limits.cu - Kernels that each meet one limit of a GPU --------------===//
//
// `in` and `out` are zeros, and `n` says how much a block does.
//
//===----------------------------------------------------------------------===//

#define KERNEL(name)                                                           \
  extern "C" __global__ void name(const float *__restrict__ in, float *out,    \
                                  unsigned n)
#define INDEX (size_t(blockIdx.x) * blockDim.x + threadIdx.x)

static __device__ void keep(float value, float *out) {
  if (value == 7)
    *out = value;
}

KERNEL(copy) {
  reinterpret_cast<float4 *>(out)[INDEX] =
      reinterpret_cast<const float4 *>(in)[INDEX];
}

KERNEL(readEveryNth) { keep(in[INDEX * n], out); }

/// Elements of `in` repeat every `n` threads.
KERNEL(broadcast) { out[INDEX] = in[INDEX % n]; }

/// Each element of `in` serves `n` neighbouring blocks.
KERNEL(repeat) { out[INDEX] = in[blockIdx.x / n * blockDim.x + threadIdx.x]; }

/// The first `n` blocks read `in`, and the others `out`.
KERNEL(readEither) {
  keep(blockIdx.x < n ? in[INDEX] : out[INDEX - size_t(n) * blockDim.x], out);
}

/// A block reads one column of a matrix with `n` rows.
KERNEL(readColumn) {
  float sum = 0;
  for (size_t row = threadIdx.x; row < n; row += blockDim.x)
    sum += in[row * gridDim.x + blockIdx.x];
  keep(sum, out);
}

/// A product of 4,096 tiles, each of which reads a panel of 2 MiB from both
/// `in` and `out`. Blocks go down bands of `Band` tiles, in a result that is
/// `Columns` wide, and take one tile after another if they are few.
template <unsigned Band, unsigned Columns>
static __device__ void readPanels(const float *in, float *out) {
  constexpr size_t kVectors = 1 << 17;
  float sum = 0;
  for (unsigned tile = blockIdx.x; tile < 4096; tile += gridDim.x) {
    unsigned row = tile / Band % (4096 / Columns),
             column = tile / (4096 / Columns * Band) * Band + tile % Band;
    for (unsigned i = threadIdx.x; i < kVectors; i += blockDim.x) {
      float4 a = reinterpret_cast<const float4 *>(in)[row * kVectors + i],
             b = reinterpret_cast<float4 *>(out)[column * kVectors + i];
      sum += a.x * b.x + a.y * b.y + a.z * b.z + a.w * b.w;
    }
  }
  keep(sum, out);
}
KERNEL(readInBands) { readPanels<16, 64>(in, out); }
KERNEL(readInRows) { readPanels<512, 512>(in, out); }

/// Every block reads the `n` elements of `in`. After the first, odd blocks trap
/// and even ones count themselves.
KERNEL(readAllAndCount) {
  float sum = in[threadIdx.x];
  if (blockIdx.x % 2 || sum == 7)
    __trap();
  atomicAdd(out, 1);
  for (size_t i = threadIdx.x; i < n; i += blockDim.x)
    sum += in[i];
  keep(sum, out);
}

KERNEL(readRowTwice) {
  float sum = 0;
#pragma unroll 1
  for (unsigned pass = 0; pass < 2; ++pass)
    for (unsigned i = threadIdx.x; i < n; i += blockDim.x)
      sum += in[size_t(blockIdx.x) * n + i];
  keep(sum, out);
}

template <int Unroll>
static __device__ void sumRow(const float *in, float *out, unsigned n) {
  float sum = 0;
#pragma unroll 1
  for (const float *end = in + n; in < end; in += 32 * Unroll)
#pragma unroll
    for (int i = 0; i < Unroll; ++i)
      sum += in[32 * i + threadIdx.x];
  keep(sum, out);
}
KERNEL(sumOneAtATime) { sumRow<1>(in, out, n); }
KERNEL(sumEightAtATime) { sumRow<8>(in, out, n); }

/// Applies `step` to eight values, `n` times.
template <typename Step>
static __device__ void iterate(float *out, unsigned n, Step step) {
  float values[8];
  for (int i = 0; i < 8; ++i)
    values[i] = threadIdx.x + i;
  for (unsigned turn = 0; turn < n; ++turn)
    for (float &value : values)
      value = step(value);
  for (float value : values)
    keep(value + 0.5f, out);
}
KERNEL(multiply) {
  iterate(out, n, [](float x) { return x * x + 1; });
}
/// Warps after the eighth have nothing to do.
KERNEL(multiplyInEightWarps) {
  if (threadIdx.x < 256)
    iterate(out, n, [](float x) { return x * x + 1; });
}
KERNEL(sine) {
  iterate(out, n, [](float x) { return __sinf(x); });
}
KERNEL(shuffle) {
  iterate(out, n, [](float x) { return __shfl_xor_sync(~0u, x, 1); });
}

KERNEL(addToEveryNth) { atomicAdd(out + INDEX * n, 1); }

KERNEL(fence) {
#pragma unroll 1
  for (unsigned turn = 0; turn < 100; ++turn)
    n ? __threadfence() : __threadfence_block();
}
