# The runtimes install themselves into lib/sonde, where the program looks for them relative to itself.
install(TARGETS sonde DESTINATION bin)
install(FILES include/sonde.h DESTINATION include)
install(FILES README.md LICENSE DESTINATION share/doc/sonde)
install(DIRECTORY docs DESTINATION share/doc/sonde)

include(CMakePackageConfigHelpers)
write_basic_package_version_file(SondeConfigVersion.cmake COMPATIBILITY AnyNewerVersion ARCH_INDEPENDENT)
configure_file(packaging/sonde.pc.in sonde.pc @ONLY)
install(FILES packaging/SondeConfig.cmake ${PROJECT_BINARY_DIR}/SondeConfigVersion.cmake DESTINATION share/cmake/Sonde)
install(FILES ${PROJECT_BINARY_DIR}/sonde.pc DESTINATION share/pkgconfig)

function(install_generated kind file destination)
  add_custom_command(OUTPUT generated/sonde.${kind} DEPENDS sonde
                     COMMAND ${CMAKE_COMMAND} -E make_directory generated
                     COMMAND sonde --generate ${kind} > generated/sonde.${kind})
  add_custom_target(generate_${kind} ALL DEPENDS generated/sonde.${kind})
  install(FILES ${PROJECT_BINARY_DIR}/generated/sonde.${kind} DESTINATION ${destination} RENAME ${file})
endfunction()

if(NOT CMAKE_CROSSCOMPILING)
  install_generated(man sonde.1 share/man/man1)
  install_generated(bash sonde share/bash-completion/completions)
  install_generated(zsh _sonde share/zsh/site-functions)
  # Under /usr, Debian's zsh looks only here.
  install(CODE [[
    if(CMAKE_INSTALL_PREFIX MATCHES "/usr$")
      file(MAKE_DIRECTORY "$ENV{DESTDIR}${CMAKE_INSTALL_PREFIX}/share/zsh/vendor-completions")
      file(CREATE_LINK ../site-functions/_sonde "$ENV{DESTDIR}${CMAKE_INSTALL_PREFIX}/share/zsh/vendor-completions/_sonde" SYMBOLIC)
    endif()]])
endif()

set(CPACK_GENERATOR DEB)
set(CPACK_STRIP_FILES bin/sonde)
set(CPACK_PACKAGE_CONTACT "The Sonde contributors")
set(CPACK_PACKAGE_DESCRIPTION_SUMMARY "profiler for native code")
set(CPACK_PACKAGE_DESCRIPTION "Sonde samples a program, times its every call or counts its every instruction,\nopens other profilers' files, and shows all of it in the same reports.")
set(CPACK_DEBIAN_FILE_NAME DEB-DEFAULT)
set(CPACK_DEBIAN_PACKAGE_SECTION devel)
set(CPACK_DEBIAN_PACKAGE_SHLIBDEPS ON)
set(CPACK_DEBIAN_PACKAGE_RECOMMENDS "qemu-user, xdg-utils")
set(CPACK_DEBIAN_PACKAGE_SUGGESTS "qemu-system-arm, libc6-dbg, libdebuginfod1 | libdebuginfod1t64")
include(CPack)
