// Operations of `warp.cuh` that need inline PTX. The test emulator defines its own.
#ifndef EMULATED
namespace ops {

// Starts copying 16 bytes of weights into shared memory, bypassing the L1 cache.
PRIMITIVE void copy_async(float4* to, const float4* from) {
#if __CUDA_ARCH__ >= 800
  asm volatile("cp.async.cg.shared.global [%0], [%1], 16;"
               :: "r"(unsigned(__cvta_generic_to_shared(to))), "l"(from) : "memory");
#else
  *to = __ldcg(from);
#endif
}

PRIMITIVE void finish_copies() {
#if __CUDA_ARCH__ >= 800
  asm volatile("cp.async.wait_all;" ::: "memory");
#endif
}

// Returns `shared`. On Hopper the compiler would otherwise recompute it, slowly, at every use.
PRIMITIVE char* pin_to_register(char* shared) {
  unsigned address = __shfl_sync(~0u, unsigned(__cvta_generic_to_shared(shared)), 0);
  return (char*)__cvta_shared_to_generic(address);
}

}  // namespace ops
#endif
