# Sonde::header makes <sonde.h> available, and Sonde::sonde is the program.
get_filename_component(_sonde_prefix "${CMAKE_CURRENT_LIST_DIR}/../../.." ABSOLUTE)
if(NOT TARGET Sonde::header)
  add_library(Sonde::header INTERFACE IMPORTED)
  set_target_properties(Sonde::header PROPERTIES INTERFACE_INCLUDE_DIRECTORIES "${_sonde_prefix}/include")
  add_executable(Sonde::sonde IMPORTED)
  set_target_properties(Sonde::sonde PROPERTIES IMPORTED_LOCATION "${_sonde_prefix}/bin/sonde")
endif()
unset(_sonde_prefix)
