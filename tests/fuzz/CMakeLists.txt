# Only clang links libFuzzer. Elsewhere the targets are just compiled, for the linter's sake.
foreach(parser cpulist formula event catalog accept records name go_table line_table perf_map stack
               profile spe)
    if(PMU_SANITIZE MATCHES fuzzer)
        add_executable(fuzz_${parser} fuzz_${parser}.c ../fake/machine.c)
        target_link_options(fuzz_${parser} PRIVATE -fsanitize=fuzzer)
    else()
        add_library(fuzz_${parser} OBJECT EXCLUDE_FROM_ALL fuzz_${parser}.c)
    endif()
    target_link_libraries(fuzz_${parser} PRIVATE pmu)
endforeach()
target_sources(fuzz_records PRIVATE records_sampler.c)

# Only the sources under test, so that this build needn't compile the server.
if(PMU_SANITIZE MATCHES fuzzer)
    target_sources(fuzz_accept PRIVATE ${PROJECT_SOURCE_DIR}/http/negotiate.c)
    target_link_libraries(fuzz_records PRIVATE pmu_profile -Wl,--wrap=open)
    target_link_libraries(fuzz_profile PRIVATE pmu_report libdeflate)
    foreach(parser name go_table line_table perf_map stack)
        target_link_libraries(fuzz_${parser} PRIVATE pmu_profile)
    endforeach()
endif()
