# Not the library folder, which may be lib64 or name an architecture.
set(units lib/systemd/system)

# The unit names the program, and `cmake --install --prefix` or cpack may move that, so the path is
# filled in while installing.
install(CODE "
    set(bin \"${CMAKE_INSTALL_BINDIR}\")
    set(source \"${CMAKE_CURRENT_SOURCE_DIR}/pmu_exporter.service\")
    set(units \"${units}\")
    include(\"${CMAKE_CURRENT_SOURCE_DIR}/install-unit.cmake\")"
    COMPONENT exporter)
install(FILES pmu_exporter.socket DESTINATION ${units} COMPONENT exporter)
install(FILES hotspots.conf DESTINATION ${CMAKE_INSTALL_DATADIR}/pmu_exporter COMPONENT exporter)

# Only the packages have it, since only dpkg and rpm would keep the operator's changes.
install(FILES pmu_exporter.default DESTINATION /etc/default RENAME pmu_exporter
        COMPONENT settings EXCLUDE_FROM_ALL)
