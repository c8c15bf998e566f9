# No source includes a header of a later folder in the table of doc/architecture.md.
cmake_policy(VERSION 3.25)

file(STRINGS ${SOURCE}/doc/architecture.md layers REGEX "^\\| `src/[a-z_/]+` \\|")
string(REGEX MATCHALL "\\| `src/[a-z_/]+` \\|" layers "${layers}")
list(TRANSFORM layers REPLACE "\\| `src/(.*)` \\|" "\\1")

# Each is a source's folder, and the start of what it must not include though the order allows it.
set(barred "backend/gpu:backend/cpu" "backend/gpu/level_zero:backend/gpu/cuda"
           "backend/gpu/codegen:(ops|patterns|compiler)")

# The position of the innermost listed folder that holds the path, or -1.
function(find_layer path result)
  set(layer -1)
  while(layer EQUAL -1 AND path)
    cmake_path(GET path PARENT_PATH path)
    list(FIND layers "${path}" layer)
  endwhile()
  set(${result} ${layer} PARENT_SCOPE)
endfunction()

file(GLOB_RECURSE sources RELATIVE ${SOURCE} ${SOURCE}/src/*.[chi]?? ${SOURCE}/benchdnn_graph/*.?pp
     ${SOURCE}/python/native/*.?pp)
set(checked 0)
foreach(source IN LISTS sources)
  string(REGEX REPLACE "^src/" "" path ${source})
  find_layer(${path} own)
  if(own EQUAL -1 AND source MATCHES "^src/")
    message(SEND_ERROR "doc/architecture.md does not list the folder of ${source}")
  endif()
  file(STRINGS ${SOURCE}/${source} headers REGEX "^# *include")
  list(TRANSFORM headers REPLACE "^# *include *[\"<]([^\">]*).*" "\\1")
  foreach(header IN LISTS headers)
    find_layer(${header} other)
    # The drop-in, like all that is outside src, has only the public API.
    if(other GREATER own OR header MATCHES "\\.\\./"
       OR (path MATCHES "^compat/" AND other GREATER -1 AND other LESS own))
      message(SEND_ERROR "${source} must not include ${header}")
    endif()
    foreach(pair IN LISTS barred)
      string(REPLACE ":" "/.*:" pair ${pair})
      if("${path}:${header}" MATCHES "^${pair}/")
        message(SEND_ERROR "${source} must not include ${header}")
      endif()
    endforeach()
    if(other GREATER -1)
      math(EXPR checked "${checked} + 1")
    endif()
  endforeach()
endforeach()
if(checked EQUAL 0)
  message(FATAL_ERROR "Found no includes to check")
endif()
message(STATUS "Checked ${checked} includes")
