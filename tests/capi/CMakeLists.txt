trimtab_add_test(capi_test
  SOURCES
    c_heap_test.cpp
    c_process_test.cpp
    cpp_heap_test.cpp
  USES trimtab::trimtab nlohmann_json::nlohmann_json)
target_compile_definitions(capi_test PRIVATE EXPECTED_VERSION="${PROJECT_VERSION}")
