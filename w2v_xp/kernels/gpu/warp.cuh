// The operations of shared/target.py, for a warp of 32 threads. `ops.translate` defines the sizes.
//
// A block is 128 floats of a row: four in each lane, and zeros past the row's end. A lane only
// ever touches its own columns, so rows need no barrier. Slot k is a float in lane k.

#ifndef CHECK_INDEX  // the test emulator checks every index
#define CHECK_INDEX(index, size)
#endif

// `plan.get_resident_warps` is for Hopper and similar GPUs. Without their vector atomics an A100
// needs more registers, and some GPUs allow only 16 resident blocks.
#if __CUDA_ARCH__ == 900 || __CUDA_ARCH__ == 1000
#define RESIDENT(warps) warps
#else
#define RESIDENT(warps) (warps < 16 ? warps : 16)
#endif

namespace ops {

constexpr unsigned ALL_LANES = 0xffffffffu;

template <class T> struct Span {
  T* data;
  long long size;
  PRIMITIVE T& operator[](long long i) const { CHECK_INDEX(i, size); return data[i]; }
};

template <class T, int N> struct Registers {
  T items[N];
  PRIMITIVE T& operator[](int i) { CHECK_INDEX(i, N); return items[i]; }
};

// The thread group

PRIMITIVE int get_lane_index() { return threadIdx.x; }

PRIMITIVE void sync() { __syncwarp(); }

PRIMITIVE int append_if(Span<int> array, int count, int value, bool condition) {
  unsigned mask = __ballot_sync(ALL_LANES, condition);
  if (condition) array[count + __popc(mask & ((1u << get_lane_index()) - 1))] = value;
  return count + __popc(mask);
}

PRIMITIVE int fetch_and_increment(Span<int> queue) {
  int previous = get_lane_index() == 0 ? atomicAdd(&queue[0], 1) : 0;
  return __shfl_sync(ALL_LANES, previous, 0);
}

// Memory

PRIMITIVE int get_lane_column(int column) { return column + 4 * get_lane_index(); }

PRIMITIVE long long get_row_address(Span<float> weights, long long offset) {
  CHECK_INDEX(offset + WIDTH - 1, weights.size);
  return (long long)&weights[offset];
}

PRIMITIVE float4* get_lane_pointer(long long row, int column) { return (float4*)row + column / 4 + get_lane_index(); }

// Bypasses the L1 cache, which would not see other warps' updates.
PRIMITIVE float4 load_row(long long row, int column) {
  return get_lane_column(column) < COLUMNS ? __ldcg(get_lane_pointer(row, column)) : float4{};
}

PRIMITIVE Span<long long> load_addresses(Span<long long> all, int first) {
  return {all.data + first, all.size - first};
}

constexpr int REGISTER_BLOCKS = ((COLUMNS < REGISTER_COLUMNS ? COLUMNS : REGISTER_COLUMNS) + 127) / 128;
struct TileRows { float4 blocks[TILE][REGISTER_BLOCKS]; };

PRIMITIVE TileRows load_tile(Span<long long> addresses, int start) {
  TileRows tile_rows;
#pragma unroll
  for (int k = 0; k < TILE; k++)
#pragma unroll
    for (int b = 0; b < REGISTER_BLOCKS; b++) tile_rows.blocks[k][b] = load_row(addresses[k], start + 128 * b);
  return tile_rows;
}

// Atomic: with thousands of concurrent warps, ordinary stores would lose too many updates. Padding
// slots would add zeros to the root of the tree, the most contended row, so they are skipped.
PRIMITIVE void add_to_row(long long row, int column, float4 delta) {
  bool is_nonzero = (delta.x != 0) | (delta.y != 0) | (delta.z != 0) | (delta.w != 0);
  float4* pointer = get_lane_pointer(row, column);
  if (get_lane_column(column) >= COLUMNS || (HAS_PADDING_SLOTS && !is_nonzero)) return;
  __builtin_assume(__isGlobal(pointer));
#if __CUDA_ARCH__ >= 900
  atomicAdd(pointer, delta);
#else
  atomicAdd(&pointer->x, delta.x), atomicAdd(&pointer->y, delta.y);
  atomicAdd(&pointer->z, delta.z), atomicAdd(&pointer->w, delta.w);
#endif
}

PRIMITIVE void store_row(long long row, int column, float4 value) {
  if (get_lane_column(column) < COLUMNS) *get_lane_pointer(row, column) = value;
}

PRIMITIVE float4 load(Span<float> scratch, int row_start, int column) {
  return get_lane_column(column) < COLUMNS ? *(float4*)&scratch[row_start + get_lane_column(column)] : float4{};
}

PRIMITIVE void store(Span<float> scratch, int row_start, int column, float4 value) {
  if (get_lane_column(column) < COLUMNS) *(float4*)&scratch[row_start + get_lane_column(column)] = value;
}

PRIMITIVE void start_copies(Span<float> scratch, Span<long long> addresses, int count) {
#pragma unroll
  for (int column = 0; column < COLUMNS; column += 128)
    if (get_lane_column(column) < COLUMNS)
#pragma unroll 1
      for (int h = 0; h < count; h++)
        copy_async((float4*)&scratch[h * WIDTH + get_lane_column(column)], get_lane_pointer(addresses[h], column));
}

// Lanes past `count` get zero: the memory beyond a tile's slots may be uninitialized.
PRIMITIVE float load_slots(Span<float> scratch, int offset, int count) {
  return get_lane_index() < count ? scratch[offset + get_lane_index()] : 0.0f;
}

PRIMITIVE void store_slots(Span<float> scratch, int offset, float value) {
  if (get_lane_index() < 8) scratch[offset + get_lane_index()] = value;
}

// Blocks and slots

PRIMITIVE float4 scale(float f, float4 x) { return {f * x.x, f * x.y, f * x.z, f * x.w}; }

PRIMITIVE float4 fma(float f, float4 y, float4 t) {
  return {f * y.x + t.x, f * y.y + t.y, f * y.z + t.z, f * y.w + t.w};
}

PRIMITIVE float add_products(float4 x, float4 y, float total) {
  return total + x.x * y.x + x.y * y.y + x.z * y.z + x.w * y.w;
}

// Nine shuffles for eight sums: in each round, a lane sends half of its values to another.
PRIMITIVE float sum_each(Registers<float, 8> sums) {
#pragma unroll
  for (int half = 4; half; half /= 2) {
    bool upper = get_lane_index() & half;
#pragma unroll
    for (int k = 0; k < half; k++) {
      float low = sums[k], high = sums[k + half];
      sums[k] = (upper ? high : low) + __shfl_xor_sync(ALL_LANES, upper ? low : high, half);
    }
  }
  float sum = sums[0] + __shfl_xor_sync(ALL_LANES, sums[0], 8);
  return sum + __shfl_xor_sync(ALL_LANES, sum, 16);
}

PRIMITIVE bool any_above(float x, float limit, int count) {
  return __ballot_sync(ALL_LANES, get_lane_index() < count && x > limit);
}

PRIMITIVE float sum_slots(float x, int count) {
  x = get_lane_index() < count ? x : 0.0f;
  for (int half = 4; half; half /= 2) x += __shfl_xor_sync(ALL_LANES, x, half);
  return x;
}

}  // namespace ops
