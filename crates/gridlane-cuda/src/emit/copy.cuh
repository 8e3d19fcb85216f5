// Copies to shared memory. Before sm_80 they are made at once.
#if defined(__CUDACC__) && __CUDA_ARCH__ >= 800
namespace ptx {
template <u32 Bytes> GL_FN void start_copy(void* to, const void* from) {
    const u32 shared = (u32)__cvta_generic_to_shared(to);
    // Only the widest can go around the first cache, which a tile would only pollute.
    if constexpr (Bytes == 16) asm volatile("cp.async.cg.shared.global [%0], [%1], 16;" :: "r"(shared), "l"(from) : "memory");
    else asm volatile("cp.async.ca.shared.global [%0], [%1], %2;" :: "r"(shared), "l"(from), "n"(Bytes) : "memory");
}
GL_FN void commit_copies() { asm volatile("cp.async.commit_group;" ::: "memory"); }
template <u32 Newest> GL_FN void wait_for_copies() { asm volatile("cp.async.wait_group %0;" :: "n"(Newest) : "memory"); }
}
#endif

namespace gl {
#if __CUDA_ARCH__ >= 800
using ptx::start_copy;
using ptx::commit_copies;
using ptx::wait_for_copies;
#else
template <u32 Bytes, class T> GL_FN void start_copy(T* to, const T* from) {
    *(Pack<T, Bytes / sizeof(T)>*)to = *(const Pack<T, Bytes / sizeof(T)>*)from;
}
GL_FN void commit_copies() {}
template <u32 Newest> GL_FN void wait_for_copies() {}
#endif
}
