set(CMAKE_RUNTIME_OUTPUT_DIRECTORY ${CMAKE_CURRENT_BINARY_DIR})

# As objects, so that they come before the libraries whose files they stand in for.
add_library(fake OBJECT fake/kernel.c fake/jobs.c fake/machine.c fake/exporter.c)
target_link_libraries(fake PUBLIC exporter)
add_library(fake_tenants OBJECT fake/tenants.c)
target_link_libraries(fake_tenants PUBLIC exporter)
target_link_options(fake_tenants INTERFACE -Wl,--wrap=pmu_hierarchy_usage)

add_executable(walk tools/walk.c)
add_executable(doc_tables tools/doc_tables.c)
target_link_libraries(doc_tables PRIVATE exporter)
add_executable(decode_spe tools/decode_spe.c)
target_link_libraries(decode_spe PRIVATE pmu)
add_executable(run_program tools/run_program.c)
target_link_libraries(run_program PRIVATE pmu_verify)

add_executable(fake_verify fake/worker.c ../exporter/main.c)
set(wrapped kernel_perf_open kernel_perf_read kernel_perf_map kernel_perf_ioctl kernel_perf_close
            kernel_watch_wait)
list(TRANSFORM wrapped PREPEND -Wl,--wrap=)
target_link_libraries(fake_verify PRIVATE fake ${wrapped})

add_subdirectory(unit)
add_subdirectory(fuzz)
add_subdirectory(bench)
add_subdirectory(probe)
