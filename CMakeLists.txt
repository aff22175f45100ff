cmake_minimum_required(VERSION 4.4)
project(sonde VERSION 0.1.0 LANGUAGES C ASM)

option(SONDE_TESTS "Build the tests" OFF)
option(SONDE_FUZZ "Build the libFuzzer targets" OFF)
set(SONDE_SANITIZE "" CACHE STRING "Sanitizers for the sonde program and its unit tests, such as address,undefined")
if(NOT CMAKE_BUILD_TYPE)
  set(CMAKE_BUILD_TYPE RelWithDebInfo CACHE STRING "" FORCE)
endif()

set(oldest_GNU 16)
set(oldest_Clang 22)
if(CMAKE_C_COMPILER_VERSION VERSION_LESS "${oldest_${CMAKE_C_COMPILER_ID}}")
  message(FATAL_ERROR "Sonde needs GCC ${oldest_GNU} or Clang ${oldest_Clang}, but ${CMAKE_C_COMPILER} is version "
                      "${CMAKE_C_COMPILER_VERSION}; delete the build folder, and name a newer compiler in CC.")
endif()

set(CMAKE_C_STANDARD 23)
set(CMAKE_C_STANDARD_REQUIRED ON)
set(CMAKE_C_FLAGS_RELWITHDEBINFO "-O2 -g") # Assertions stay on.
set(CMAKE_EXPORT_COMPILE_COMMANDS ON)
add_compile_definitions(_GNU_SOURCE)
add_compile_options(-Wall -Wextra -Wshadow -Wformat=2 -Wmissing-prototypes -Wundef -Wvla -Wno-missing-field-initializers)
add_link_options(LINKER:--build-id)
include_directories(src include)

find_package(PkgConfig REQUIRED)
pkg_check_modules(LIBRARIES REQUIRED IMPORTED_TARGET libdw libelf libzstd zlib liblzma)

file(GLOB_RECURSE sources CONFIGURE_DEPENDS src/*.c)
list(REMOVE_ITEM sources ${PROJECT_SOURCE_DIR}/src/cli/main.c)
add_library(sonde_core OBJECT ${sources})
target_link_libraries(sonde_core PUBLIC PkgConfig::LIBRARIES iberty deflate pthread m ${CMAKE_DL_LIBS})
target_compile_options(sonde_core PRIVATE -ffunction-sections -fdata-sections)
target_link_options(sonde_core PUBLIC -Wl,--as-needed,--gc-sections)
target_compile_definitions(sonde_core PUBLIC SONDE_VERSION="${PROJECT_VERSION}")
if(SONDE_SANITIZE)
  target_compile_options(sonde_core PUBLIC -fsanitize=${SONDE_SANITIZE} -fno-sanitize-recover=all -O1)
  target_link_options(sonde_core PUBLIC -fsanitize=${SONDE_SANITIZE})
endif()

add_executable(sonde src/cli/main.c)
target_link_libraries(sonde PRIVATE sonde_core)

# Each part that is more than C files under src/ describes itself there.
file(GLOB parts CONFIGURE_DEPENDS cmake/*.cmake)
foreach(part ${parts})
  include(${part})
endforeach()
