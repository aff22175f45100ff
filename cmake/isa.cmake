target_link_libraries(sonde_core PUBLIC Zydis)

# Capstone is slow to load, so it is opened when needed, by the soname that goes with its header.
pkg_check_modules(CAPSTONE REQUIRED capstone)
string(REGEX MATCH "^[0-9]+" capstone_major ${CAPSTONE_VERSION})
set_source_files_properties(src/isa/capstone_text.c PROPERTIES
  COMPILE_DEFINITIONS CAPSTONE_SONAME="libcapstone.so.${capstone_major}")
