add_library(tropofit_mpi MODULE plugin.cpp)
target_link_libraries(tropofit_mpi PRIVATE $<COMPILE_ONLY:tropofit_layer_cluster> MPI::MPI_CXX)
