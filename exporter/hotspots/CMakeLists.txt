# Only their headers: the symbol helper loads the libraries when it runs.
pkg_check_modules(LIBDW REQUIRED libdw libelf)

file(GLOB sources CONFIGURE_DEPENDS
     *.c ${PROJECT_SOURCE_DIR}/pmu/profile/*.c ${PROJECT_SOURCE_DIR}/pmu/symbols/*.c)
add_library(hotspots STATIC ${sources})
target_include_directories(hotspots SYSTEM PRIVATE ${LIBDW_INCLUDE_DIRS})
target_link_libraries(hotspots PUBLIC pmu http)
