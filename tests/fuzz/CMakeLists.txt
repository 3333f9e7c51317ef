foreach(name gnss model options soundings table)
  add_executable(fuzz_${name} ${name}.cpp)
  target_link_libraries(fuzz_${name} PRIVATE tropofit_sources_internal)
  if(TROPOFIT_FUZZ)
    target_link_options(fuzz_${name} PRIVATE -fsanitize=fuzzer)
  else()
    set_target_properties(fuzz_${name} PROPERTIES EXCLUDE_FROM_ALL ON)  # Defined only so that clang-tidy checks them.
  endif()
endforeach()
