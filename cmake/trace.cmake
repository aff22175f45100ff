# The tracing runtime, as three libraries:
#   sonde-trace.so        preloaded by `sonde trace`
#   libsonde-hooks.a      what -lsonde-hooks finds in a static link: gcc's hooks and the whole runtime
#   libsonde-hooks.so     what it finds otherwise: a linker script for gcc's hooks alone, in libsonde-gcc-hooks.a
set(trace_dir ${PROJECT_SOURCE_DIR}/runtime/trace)
file(GLOB trace_sources CONFIGURE_DEPENDS ${trace_dir}/*.c)
list(FILTER trace_sources EXCLUDE REGEX "/interposed[^/]*$")

add_library(trace_runtime OBJECT ${trace_sources} ${trace_dir}/entry.S ${trace_dir}/fast_path_x86_64.S
            src/stacks/context_tree.c)
add_library(sonde-trace MODULE $<TARGET_OBJECTS:trace_runtime> ${trace_dir}/interposed.c ${trace_dir}/interposed.S
            ${trace_dir}/interposed_locking.c)
add_library(sonde-gcc-hooks STATIC ${trace_dir}/gcc_hooks.S)
foreach(target trace_runtime sonde-trace)
  # No vector registers, and no call to the C library that the source does not show.
  target_compile_options(${target} PRIVATE -fPIC $<$<COMPILE_LANGUAGE:C>:-O2 -fvisibility=hidden -mgeneral-regs-only
                         -ftls-model=initial-exec -fno-builtin -fno-stack-protector
                         -fno-lto -fno-strict-aliasing -U_FORTIFY_SOURCE>)
  if(CMAKE_C_FLAGS MATCHES -finstrument-functions)
    target_compile_options(${target} PRIVATE $<$<COMPILE_LANG_AND_ID:C,GNU>:-fno-instrument-functions>)
  endif()
endforeach()
set_target_properties(sonde-trace PROPERTIES PREFIX "")
target_link_options(sonde-trace PRIVATE -Wl,-z,now,-z,defs)

# As one object with local names, the runtime cannot clash with the program that it is linked into.
add_custom_command(
  OUTPUT trace_runtime.o
  COMMAND ${CMAKE_LINKER} -r -o trace_runtime.o $<TARGET_OBJECTS:trace_runtime>
  COMMAND ${CMAKE_OBJCOPY} --localize-hidden trace_runtime.o
  DEPENDS trace_runtime $<TARGET_OBJECTS:trace_runtime>
  COMMAND_EXPAND_LISTS VERBATIM)
add_library(sonde-hooks STATIC ${trace_dir}/gcc_hooks.S trace_runtime.o)
file(GENERATE OUTPUT libsonde-hooks.so CONTENT "INPUT(-lsonde-gcc-hooks)\n")

# A folder for each value that a loader can give to ${PLATFORM} in LD_PRELOAD.
if(CMAKE_SYSTEM_PROCESSOR STREQUAL x86_64)
  foreach(platform x86_64 haswell xeon_phi i586 i686)
    set(library ${PROJECT_BINARY_DIR}/${platform}/sonde-trace.so)
    file(MAKE_DIRECTORY ${PROJECT_BINARY_DIR}/${platform})
    if(platform MATCHES "^i.86$")
      add_custom_command(TARGET sonde-trace POST_BUILD BYPRODUCTS ${library} COMMAND ${CMAKE_C_COMPILER} -m32 -shared -nostdlib
                         -Wl,-z,noexecstack,-z,noseparate-code -x c /dev/null -o ${library})
    else()
      file(CREATE_LINK ../sonde-trace.so ${library} SYMBOLIC)
    endif()
    install(FILES ${library} DESTINATION lib/sonde/${platform})
  endforeach()
endif()

add_dependencies(sonde sonde-trace sonde-hooks sonde-gcc-hooks)
install(TARGETS sonde-trace sonde-hooks sonde-gcc-hooks DESTINATION lib/sonde)
install(FILES ${PROJECT_BINARY_DIR}/libsonde-hooks.so DESTINATION lib/sonde)
