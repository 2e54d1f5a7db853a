pkg_check_modules(WEB REQUIRED IMPORTED_TARGET libmicrohttpd>=0.9.72 gnutls yaml-0.1 libxcrypt
                  libsystemd)
# Debian 11's has no pkg-config file.
find_path(LIBDEFLATE_INCLUDE_DIR libdeflate.h REQUIRED)
find_library(LIBDEFLATE_LIBRARY deflate REQUIRED)

file(GLOB sources CONFIGURE_DEPENDS *.c config/*.c)
add_library(http STATIC ${sources})
target_include_directories(http SYSTEM PUBLIC ${LIBDEFLATE_INCLUDE_DIR})
target_link_libraries(http PUBLIC pmu_base PkgConfig::WEB ${LIBDEFLATE_LIBRARY} Threads::Threads)
