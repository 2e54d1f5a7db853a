# usage: cmake -DOUTPUT=FILE -P embed.cmake
# Inlines the style sheet and scripts of index.html and writes the result as a C initializer list.
cmake_minimum_required(VERSION 3.18)

function(inline_files pattern element)
    string(REGEX MATCHALL "${pattern}" tags "${page}")
    foreach(tag IN LISTS tags)
        string(REGEX REPLACE "${pattern}" "\\1" name "${tag}")
        file(READ "${CMAKE_CURRENT_LIST_DIR}/${name}" text)
        if(text MATCHES "</${element}|<!--")
            message(FATAL_ERROR "${name} holds '${CMAKE_MATCH_0}', which breaks an inline element")
        endif()
        string(REPLACE "${tag}" "<${element}>\n${text}</${element}>" page "${page}")
    endforeach()
    set(page "${page}" PARENT_SCOPE)
endfunction()

file(READ "${CMAKE_CURRENT_LIST_DIR}/index.html" page)
inline_files("<link rel=\"stylesheet\" href=\"([^\"]+)\">" style)
inline_files("<script src=\"([^\"]+)\"></script>" script)

string(HEX "${page}" hex)
string(REGEX REPLACE "(..)" "0x\\1,\n" bytes "${hex}")
file(WRITE "${OUTPUT}" "${bytes}")
