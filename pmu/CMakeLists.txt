pkg_check_modules(JSONC REQUIRED IMPORTED_TARGET json-c)
# Only libpfm4's header: the library is loaded when an event needs it. It has no pkg-config file.
find_path(LIBPFM4_INCLUDE_DIR perfmon/pfmlib.h REQUIRED)

# The models are compiled in, so that the binary needs no other file.
file(GLOB models CONFIGURE_DEPENDS models/*.json)
set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS ${models})
set(builtin "#include \"pmu/catalog/catalog.h\"\nconst char *const pmu_builtin_models[] = {\n")
foreach(model ${models})
    file(READ ${model} text)
    string(REGEX REPLACE "[\"\\\\]" "\\\\\\0" text "${text}")
    string(REGEX REPLACE "\r?\n *" "\\\\n" text "${text}")
    string(APPEND builtin "\"${text}\",\n")
endforeach()
file(WRITE ${CMAKE_CURRENT_BINARY_DIR}/models.new "${builtin}NULL};\n")
configure_file(${CMAKE_CURRENT_BINARY_DIR}/models.new models.c COPYONLY)

file(GLOB sources CONFIGURE_DEPENDS base/*.c)
add_library(pmu_base STATIC ${sources})

file(GLOB sources CONFIGURE_DEPENDS
     machine/*.c catalog/*.c events/*.c count/*.c estimate/*.c sample/*.c tracing/*.c turns/*.c
     uncore/*.c monitor/*.c cgroups/*.c command/*.c)
add_library(pmu STATIC ${sources} ${CMAKE_CURRENT_BINARY_DIR}/models.c)
target_include_directories(pmu SYSTEM PRIVATE ${LIBPFM4_INCLUDE_DIR})
target_link_libraries(pmu PUBLIC pmu_base PkgConfig::JSONC Threads::Threads m ${CMAKE_DL_LIBS})

file(GLOB sources CONFIGURE_DEPENDS verify/*.c)
add_library(pmu_verify STATIC ${sources})
target_link_libraries(pmu_verify PUBLIC pmu)

# Only their headers: the symbol helper loads the libraries when it runs.
pkg_check_modules(LIBDW REQUIRED libdw libelf)
pkg_check_modules(SANDBOX REQUIRED IMPORTED_TARGET libseccomp>=2.5 libcap)

file(GLOB sources CONFIGURE_DEPENDS profile/*.c symbols/*.c)
add_library(pmu_profile STATIC ${sources})
target_include_directories(pmu_profile SYSTEM PRIVATE ${LIBDW_INCLUDE_DIRS})
target_link_libraries(pmu_profile PUBLIC pmu PRIVATE PkgConfig::SANDBOX)

pkg_check_modules(PROTOBUF REQUIRED IMPORTED_TARGET libprotobuf-c)
find_program(PROTOC protoc-c REQUIRED)
add_custom_command(
    OUTPUT profile.pb-c.c profile.pb-c.h
    COMMAND ${PROTOC} --proto_path=${CMAKE_CURRENT_SOURCE_DIR}/report --c_out=. profile.proto
    DEPENDS report/profile.proto
    VERBATIM)

file(GLOB sources CONFIGURE_DEPENDS report/*.c)
add_library(pmu_report STATIC ${sources} profile.pb-c.c)
target_include_directories(pmu_report SYSTEM PRIVATE ${CMAKE_CURRENT_BINARY_DIR})
target_link_libraries(pmu_report PUBLIC pmu_profile PRIVATE PkgConfig::PROTOBUF libdeflate)
