pkg_check_modules(WEB REQUIRED IMPORTED_TARGET libmicrohttpd>=0.9.72 gnutls yaml-0.1 libxcrypt)
# Debian 11's has no pkg-config file.
find_path(LIBDEFLATE_INCLUDE_DIR libdeflate.h REQUIRED)
find_library(LIBDEFLATE_LIBRARY deflate REQUIRED)

file(GLOB sources CONFIGURE_DEPENDS *.c)
add_library(http STATIC ${sources})
target_include_directories(http SYSTEM PUBLIC ${LIBDEFLATE_INCLUDE_DIR})
target_link_libraries(http PUBLIC pmu PkgConfig::WEB ${LIBDEFLATE_LIBRARY} Threads::Threads)

file(GLOB page_files CONFIGURE_DEPENDS page/*.html page/*.css page/*.js)
add_custom_command(
    OUTPUT page.inc
    COMMAND ${CMAKE_COMMAND} -DOUTPUT=page.inc -P ${CMAKE_CURRENT_SOURCE_DIR}/page/embed.cmake
    DEPENDS page/embed.cmake ${page_files}
    VERBATIM)
target_sources(http PRIVATE ${CMAKE_CURRENT_BINARY_DIR}/page.inc)
target_include_directories(http PRIVATE ${CMAKE_CURRENT_BINARY_DIR})
