// Enough of CUDA to run the generated kernel on a CPU. Each of a warp's 32 lanes is a fibre that
// runs alone until its next barrier or shuffle, so a missing barrier shows as a wrong result.
#include <ucontext.h>

#include <algorithm>
#include <cmath>
#include <cstring>
#include <functional>
#include <tuple>
#include <vector>

#define __CUDA_ARCH__ ARCH
#define __device__
#define __global__
#define __forceinline__ inline
#define __launch_bounds__(threads, blocks)
#define __shared__ static
#define __align__(bytes) __attribute__((aligned(bytes)))
#define __builtin_assume(fact)
#define __expf expf
#define __logf logf
#define __popc __builtin_popcount
#define CHECK_INDEX(index, size) ((index) >= 0 && (index) < (size) ? void() : fail(OUT_OF_BOUNDS))

namespace STD = std;
using std::max;
using std::min;

struct alignas(16) float4 { float x, y, z, w; };
static struct { unsigned x; } threadIdx, blockIdx, gridDim;

enum Fault { NONE, OUT_OF_BOUNDS, MISALIGNED, LANES_DIVERGED };
static ucontext_t scheduler, lanes[32];
static Fault fault;

static void __syncwarp() { swapcontext(&lanes[threadIdx.x], &scheduler); }
static void fail(Fault reason) { fault = reason, __syncwarp(); }

template <class T> T __shfl_sync(unsigned, T value, int lane) {
  static T values[32];
  values[threadIdx.x] = value;
  __syncwarp();
  value = values[lane];
  __syncwarp();
  return value;
}
static float __shfl_xor_sync(unsigned all, float x, int bits) {
  return __shfl_sync(all, x, threadIdx.x ^ bits);
}
static unsigned __ballot_sync(unsigned, bool predicate) {
  static bool predicates[32];
  predicates[threadIdx.x] = predicate;
  __syncwarp();
  unsigned bits = 0;
  for (int lane = 0; lane < 32; lane++) bits |= unsigned(predicates[lane]) << lane;
  __syncwarp();
  return bits;
}

template <class T> T* check_pointer(T* pointer) {
  if (size_t(pointer) < 1 << 16) fail(OUT_OF_BOUNDS);  // a row whose address was never written
  if (size_t(pointer) % sizeof(T)) fail(MISALIGNED);
  return pointer;
}
static float4 __ldcg(const float4* pointer) { return *check_pointer(pointer); }
template <class T> T atomicAdd(T* pointer, T x) { T old = *check_pointer(pointer); *pointer += x; return old; }
static long zeros_added;
static void atomicAdd(float4* pointer, float4 x) {
  zeros_added += !(x.x || x.y || x.z || x.w);
  float4 old = __ldcg(pointer);
  *pointer = {old.x + x.x, old.y + x.y, old.z + x.z, old.w + x.w};
}

// Replaces assembly.cuh. A copy completes as late as possible.
#define EMULATED
namespace ops {
static std::vector<std::pair<float4*, const float4*>> copies[32];
static void copy_async(float4* to, const float4* from) { copies[threadIdx.x].push_back({to, from}); }
static void finish_copies() {
  for (auto [to, from] : copies[threadIdx.x]) *check_pointer(to) = __ldcg(from);
  copies[threadIdx.x].clear();
}
static char* pin_to_register(char* shared) { return shared; }
}

template <class A, class B> auto _floor_divide(A x, B y) { return x / y - (x % y && (x < 0) != (y < 0)); }

// Warps run one after another. `lane_mask` is 0 to run lane 0 first, or 31 to run it last.
static int run_warps(std::function<void()> kernel, unsigned warps, int lane_mask) {
  static char stacks[32][1 << 17];
  static std::function<void()> body;
  static int finished;
  body = kernel, fault = NONE, gridDim.x = warps;
  for (blockIdx.x = warps; blockIdx.x--;) {
    for (int lane = 0; lane < 32; lane++) {
      getcontext(&lanes[lane]);
      lanes[lane].uc_link = &scheduler;
      lanes[lane].uc_stack.ss_sp = stacks[lane], lanes[lane].uc_stack.ss_size = sizeof stacks[lane];
      makecontext(&lanes[lane], +[] { body(), finished++; }, 0);
    }
    for (finished = 0; !finished;)
      for (int lane = 0; lane < 32; lane++) {
        swapcontext(&scheduler, &lanes[threadIdx.x = lane ^ lane_mask]);
        if (fault) return fault;
      }
    if (finished != 32) return LANES_DIVERGED;
  }
  return NONE;
}
