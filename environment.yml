# The build and test dependencies, for users without root access. tools/dev uses it if apt cannot provide them.
name: tropofit
channels: [conda-forge]
dependencies:
  - gcc>=16
  - gxx>=16
  - cmake>=4.4
  - ninja
  - pkg-config
  - python=3.14  # The latest that onnxruntime, which the tests need, is built for.
  - pip
  # The engine.
  - cli11
  - eigen
  - fast_float
  - fmt
  - hdf5
  - howardhinnant_date
  - libdeflate
  - libhwy
  - libonnx
  - libprotobuf
  - nlohmann_json
  - openmpi
  - tbb-devel
  - tomlplusplus
  - xxhash
  - zlib
  # The readers of observations.
  - hdf4
  - libarchive
  - libgdal-core
  - libnetcdf
  - libutf8proc
  - proj
  - proj-data
  # The tests.
  - gmock
  - gtest
  - rapidcheck
