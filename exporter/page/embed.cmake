# usage: cmake -DOUTPUT=FILE -P embed.cmake
# Writes the page's files as C arrays. The scripts are joined into one, with main.js last.
cmake_minimum_required(VERSION 3.18)

function(add_array name)
    string(APPEND source "static const unsigned char ${name}[] = {\n")
    foreach(file IN LISTS ARGN)
        file(READ "${CMAKE_CURRENT_LIST_DIR}/${file}" hex HEX)
        string(REGEX REPLACE "(..)" "0x\\1,\n" bytes "${hex}")
        string(APPEND source "${bytes}")
    endforeach()
    set(source "${source}};\n" PARENT_SCOPE)
endfunction()

add_array(document index.html)
add_array(style style.css)
add_array(icon icon.svg)
add_array(script dom.js terms.js readings.js verdict.js figures.js topdown.js stalls.js memory.js
          saturation.js cpus.js workloads.js hotspots.js gaps.js connection.js ranges.js labels.js profile.js
          before.js profiling.js timeline.js sides.js flame.js functions.js data.js changes.js
          profile_controls.js profile_view.js main.js)
file(WRITE "${OUTPUT}" "${source}")
