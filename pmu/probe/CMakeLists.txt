add_library(probe OBJECT counter.c failure.c region.c selection.c thread.c type_counters.c)
target_include_directories(probe INTERFACE ${CMAKE_CURRENT_SOURCE_DIR})
target_link_libraries(probe PUBLIC pmu)

set(exports ${CMAKE_CURRENT_SOURCE_DIR}/exports.map)
add_library(pmuprobe SHARED)
target_link_libraries(pmuprobe PRIVATE probe)
# It stays loaded, or each reload would use up one of the process's few namespaces for libpfm4.
target_link_options(pmuprobe PRIVATE -Wl,--version-script=${exports},-z,nodelete)
set_target_properties(pmuprobe PROPERTIES VERSION 1.${PROJECT_VERSION} SOVERSION 1
                      PUBLIC_HEADER pmuprobe.h LINK_DEPENDS ${exports})

# The examples have the library built in, so that they can be copied to another machine.
foreach(example matrix_add branch_pattern)
    add_executable(${example} examples/${example}.c)
    target_link_libraries(${example} PRIVATE probe)
endforeach()

# Paths relative to the .pc file hold under any --prefix.
file(RELATIVE_PATH pc_to_include
     ${CMAKE_INSTALL_FULL_LIBDIR}/pkgconfig ${CMAKE_INSTALL_FULL_INCLUDEDIR})
configure_file(pmuprobe.pc.in pmuprobe.pc @ONLY)
target_include_directories(pmuprobe INTERFACE $<INSTALL_INTERFACE:${CMAKE_INSTALL_INCLUDEDIR}>)
install(TARGETS pmuprobe EXPORT pmuprobe LIBRARY COMPONENT probe PUBLIC_HEADER COMPONENT probe)
# As source, because compilers can't read each other's modules. So the build needs no Fortran.
install(FILES pmuprobe.f90 DESTINATION ${CMAKE_INSTALL_INCLUDEDIR} COMPONENT probe)
install(FILES ${CMAKE_CURRENT_BINARY_DIR}/pmuprobe.pc
        DESTINATION ${CMAKE_INSTALL_LIBDIR}/pkgconfig COMPONENT probe)

# For find_package(pmuprobe), which gives the target pmuprobe::pmuprobe.
include(CMakePackageConfigHelpers)
set(cmake_folder ${CMAKE_INSTALL_LIBDIR}/cmake/pmuprobe)
write_basic_package_version_file(pmuprobe-config-version.cmake COMPATIBILITY AnyNewerVersion)
install(EXPORT pmuprobe NAMESPACE pmuprobe:: FILE pmuprobe-config.cmake
        DESTINATION ${cmake_folder} COMPONENT probe)
install(FILES ${CMAKE_CURRENT_BINARY_DIR}/pmuprobe-config-version.cmake
        DESTINATION ${cmake_folder} COMPONENT probe)
install(FILES ${PROJECT_SOURCE_DIR}/LICENSE RENAME copyright
        DESTINATION ${CMAKE_INSTALL_DATAROOTDIR}/doc/libpmuprobe COMPONENT probe)
