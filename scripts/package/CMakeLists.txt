# What `cmake --install` puts in place beside systemd/, and the packages.
install(TARGETS pmu_exporter RUNTIME COMPONENT exporter)

# Distributions keep manual pages compressed.
set(page ${PROJECT_SOURCE_DIR}/docs/pmu_exporter.1)
add_custom_command(OUTPUT pmu_exporter.1.gz COMMAND gzip -9nc ${page} > pmu_exporter.1.gz
                   DEPENDS ${page} VERBATIM)
add_custom_target(man_page ALL DEPENDS pmu_exporter.1.gz)
install(FILES ${CMAKE_CURRENT_BINARY_DIR}/pmu_exporter.1.gz
        DESTINATION ${CMAKE_INSTALL_MANDIR}/man1 COMPONENT exporter)

set(manual ${CMAKE_INSTALL_DATAROOTDIR}/doc/pmu-exporter)
install(DIRECTORY ${PROJECT_SOURCE_DIR}/docs/ DESTINATION ${manual} COMPONENT exporter
        PATTERN *.1 EXCLUDE)
install(FILES ${PROJECT_SOURCE_DIR}/CHANGELOG.md DESTINATION ${manual} COMPONENT exporter)
install(FILES ${PROJECT_SOURCE_DIR}/LICENSE DESTINATION ${manual} RENAME copyright
        COMPONENT exporter)

set(CPACK_GENERATOR DEB)
set(CPACK_VERBATIM_VARIABLES ON)
set(CPACK_PACKAGE_NAME pmu-exporter) # Debian allows no underscore.
set(CPACK_PACKAGE_CONTACT "The pmu_exporter authors" CACHE STRING "The package's maintainer")
set(CPACK_PACKAGE_DESCRIPTION_SUMMARY "Hardware performance counters, with their meaning")
set(CPACK_PACKAGE_DESCRIPTION "")
set(CPACK_STRIP_FILES ON)
set(CPACK_PRE_BUILD_SCRIPTS ${CMAKE_CURRENT_SOURCE_DIR}/finish.cmake)

# Two packages, of components, so that the exporter's gets what `cmake --install` leaves out.
set(CPACK_DEB_COMPONENT_INSTALL ON)
set(CPACK_RPM_COMPONENT_INSTALL ON)
set(CPACK_COMPONENT_EXPORTER_GROUP service)
set(CPACK_COMPONENT_SETTINGS_GROUP service)
set(service_description
    "Keeps the processor's performance counters open and serves cycles, cache
misses, NUMA traffic, Top-Down shares and more as Prometheus text and JSON.")
set(probe_description
    "A library, with its header, that counts the processor's events over a stretch
of a program's own code.")

set(CPACK_DEBIAN_FILE_NAME DEB-DEFAULT)
set(CPACK_DEBIAN_PACKAGE_SHLIBDEPS ON)
set(CPACK_DEBIAN_PACKAGE_CONTROL_STRICT_PERMISSION ON)
set(CPACK_DEBIAN_SERVICE_PACKAGE_NAME ${CPACK_PACKAGE_NAME})
set(CPACK_DEBIAN_SERVICE_DESCRIPTION ${service_description})
set(CPACK_DEBIAN_SERVICE_PACKAGE_SECTION admin)
# These are loaded with dlopen(), which dpkg-shlibdeps can't see.
set(CPACK_DEBIAN_SERVICE_PACKAGE_DEPENDS "libpfm4, libdw1, libstdc++6")
set(control conffiles postinst prerm postrm)
list(TRANSFORM control PREPEND ${CMAKE_CURRENT_SOURCE_DIR}/ OUTPUT_VARIABLE
     CPACK_DEBIAN_SERVICE_PACKAGE_CONTROL_EXTRA)
set(CPACK_DEBIAN_PROBE_PACKAGE_NAME libpmuprobe)
set(CPACK_DEBIAN_PROBE_DESCRIPTION ${probe_description})
set(CPACK_DEBIAN_PROBE_PACKAGE_SECTION libs)
set(CPACK_DEBIAN_PROBE_PACKAGE_DEPENDS libpfm4)
set(CPACK_DEBIAN_PROBE_PACKAGE_CONTROL_EXTRA ${CMAKE_CURRENT_SOURCE_DIR}/triggers)
# Before 2.0.0, the exporter's package had its files.
set(CPACK_DEBIAN_PROBE_PACKAGE_REPLACES "pmu-exporter (<< 2)")
set(CPACK_DEBIAN_PROBE_PACKAGE_BREAKS "pmu-exporter (<< 2)")

set(CPACK_RPM_FILE_NAME RPM-DEFAULT)
set(CPACK_RPM_PACKAGE_LICENSE MIT)
set(CPACK_RPM_PACKAGE_VENDOR ${CPACK_PACKAGE_CONTACT})
set(CPACK_PACKAGE_RELOCATABLE OFF) # The unit names the program's path.
# Other packages own these folders.
set(CPACK_RPM_EXCLUDE_FROM_AUTO_FILELIST_ADDITION
    /etc/default /usr/lib/systemd /usr/lib/systemd/system /usr/${CMAKE_INSTALL_LIBDIR}/pkgconfig
    /usr/${CMAKE_INSTALL_LIBDIR}/cmake /usr/${CMAKE_INSTALL_MANDIR} /usr/${CMAKE_INSTALL_MANDIR}/man1)
set(CPACK_RPM_SERVICE_PACKAGE_NAME ${CPACK_PACKAGE_NAME})
set(CPACK_RPM_SERVICE_PACKAGE_DESCRIPTION ${service_description})
# rpmbuild can't see these either. Packages' names differ between distributions; sonames don't.
set(CPACK_RPM_SERVICE_PACKAGE_REQUIRES
    "libpfm.so.4()(64bit), libdw.so.1()(64bit), libstdc++.so.6()(64bit)")
set(CPACK_RPM_SERVICE_USER_FILELIST "%config(noreplace) /etc/default/pmu_exporter")
set(CPACK_RPM_SERVICE_POST_INSTALL_SCRIPT_FILE ${CMAKE_CURRENT_SOURCE_DIR}/rpm/post)
set(CPACK_RPM_SERVICE_PRE_UNINSTALL_SCRIPT_FILE ${CMAKE_CURRENT_SOURCE_DIR}/rpm/preun)
set(CPACK_RPM_SERVICE_POST_UNINSTALL_SCRIPT_FILE ${CMAKE_CURRENT_SOURCE_DIR}/rpm/postun)
set(CPACK_RPM_PROBE_PACKAGE_NAME libpmuprobe)
set(CPACK_RPM_PROBE_PACKAGE_DESCRIPTION ${probe_description})
set(CPACK_RPM_PROBE_PACKAGE_REQUIRES "libpfm.so.4()(64bit)")
set(CPACK_RPM_PROBE_PACKAGE_CONFLICTS "pmu-exporter < 2")
include(CPack)
