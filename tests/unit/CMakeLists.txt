pkg_check_modules(CHECK REQUIRED IMPORTED_TARGET check)

add_library(unit OBJECT unit.c)
target_link_libraries(unit PUBLIC PkgConfig::CHECK)

# unit_test(NAME LIBRARY...) builds test_NAME.c, which defines add_tests() of unit.h.
function(unit_test name)
    add_executable(test_${name} test_${name}.c)
    target_link_libraries(test_${name} PRIVATE unit ${ARGN})
    target_compile_definitions(test_${name} PRIVATE SOURCE_DIR="${PROJECT_SOURCE_DIR}")
    set_target_properties(test_${name} PROPERTIES
                          RUNTIME_OUTPUT_DIRECTORY ${CMAKE_CURRENT_BINARY_DIR})
    add_test(NAME ${name} COMMAND test_${name})
endfunction()

unit_test(base pmu)

add_library(http_fixture STATIC http_fixture.c)
target_link_libraries(http_fixture PUBLIC http PkgConfig::CHECK)
set(http_faults malloc calloc realloc strdup strndup eventfd epoll_create1 socket listen accept4
    pthread_create libdeflate_alloc_compressor MHD_create_response_from_buffer
    MHD_add_response_header)
list(TRANSFORM http_faults PREPEND -Wl,--wrap=)
unit_test(http_parsing http)
unit_test(http_config http_fixture)
unit_test(http_server http_fixture)
unit_test(http_faults http_fixture ${http_faults})
unit_test(names pmu_profile)
unit_test(spe pmu_profile)
unit_test(stacks pmu_profile)
unit_test(profile pmu_profile)
unit_test(waits pmu_profile)
unit_test(archive pmu_report)
unit_test(rows pmu_report)
unit_test(symbols pmu_profile)
target_compile_options(test_symbols PRIVATE -g) # It looks up its own lines.
unit_test(hotspots exporter)
unit_test(verify pmu_verify)

unit_test(formula pmu)
unit_test(scaling exporter)
unit_test(estimator pmu)
unit_test(turns fake)
unit_test(changes fake)
unit_test(drivers fake)
unit_test(uncore fake)
unit_test(silence fake)
unit_test(sampling fake)
unit_test(contention fake)
unit_test(diagnosis fake)
unit_test(cgroup_names pmu)
unit_test(cgroup_samples fake -Wl,--wrap=kernel_perf_ioctl)
unit_test(cgroups fake fake_tenants)
unit_test(many_cgroups fake fake_tenants)
unit_test(catalog fake)
unit_test(events fake)
unit_test(event_names fake)
unit_test(libpfm fake pfm)
unit_test(plan fake)
unit_test(publisher fake)
unit_test(custom_metric fake)
unit_test(series fake)
unit_test(cgroup_errors fake fake_tenants)
set(faults malloc calloc realloc strdup strndup open read fopen opendir eventfd epoll_create1
    socketpair pthread_create)
list(TRANSFORM faults PREPEND -Wl,--wrap=)
add_library(faults OBJECT faults.c)
target_link_options(faults INTERFACE ${faults})
unit_test(publisher_faults fake faults)
unit_test(cgroups_faults fake fake_tenants faults)
unit_test(hotspots_faults exporter faults)
target_compile_options(test_hotspots_faults PRIVATE -g) # It looks up its own lines.
unit_test(probe_counter probe)
unit_test(probe_region probe -Wl,--wrap=malloc,--wrap=calloc,--wrap=realloc,--wrap=strdup)

# glibc counts the chunks in its per-thread cache as in use, which would hide a small leak.
set_tests_properties(publisher PROPERTIES ENVIRONMENT GLIBC_TUNABLES=glibc.malloc.tcache_count=0)

# The longest start first, so that none runs alone at the end. The quick run leaves out the slow.
set_tests_properties(publisher publisher_faults many_cgroups PROPERTIES LABELS slow)
set_tests_properties(publisher publisher_faults many_cgroups http_server waits cgroups turns
                     PROPERTIES COST 1)
