# The latest standard that nvcc 13.0 supports. It also applies to the headers of host/backend and what they include.
set(CMAKE_CUDA_STANDARD 20)

file(GLOB sources CONFIGURE_DEPENDS *.cu)
file(GLOB forest_sources CONFIGURE_DEPENDS boosting.cu forest*.cu)
add_library(tropofit_cuda MODULE ${sources})
target_link_libraries(tropofit_cuda PRIVATE $<COMPILE_ONLY:tropofit_layer_backend>)
target_compile_options(tropofit_cuda PRIVATE -lineinfo --threads=0)
set_target_properties(tropofit_cuda PROPERTIES CUDA_RUNTIME_LIBRARY Shared UNITY_BUILD OFF)
# Without fused multiply-adds, a split's gain is rounded as on the CPU.
set_source_files_properties(${forest_sources} PROPERTIES COMPILE_OPTIONS --fmad=false)
