# Compiles the report page into the program. The step is plain CMake, so building needs no Node.
file(GLOB_RECURSE web_sources CONFIGURE_DEPENDS ${PROJECT_SOURCE_DIR}/web/*.js ${PROJECT_SOURCE_DIR}/web/*.css)
set(web_assets ${PROJECT_BINARY_DIR}/web_assets.c)
add_custom_command(
  OUTPUT ${web_assets}
  COMMAND ${CMAKE_COMMAND} -DOUTPUT=${web_assets} -P ${PROJECT_SOURCE_DIR}/web/embed.cmake
  DEPENDS ${web_sources} ${PROJECT_SOURCE_DIR}/web/embed.cmake
  COMMENT "Embedding the report page"
  VERBATIM)
target_sources(sonde_core PRIVATE ${web_assets})
