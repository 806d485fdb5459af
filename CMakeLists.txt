# Builds the kernels in csrc/ as libprism. Go builds do not use this file.
cmake_minimum_required(VERSION 3.21)

file(STRINGS csrc/prism.h abi REGEX "^#define PRISM_ABI_VERSION ")
string(REGEX MATCH "[0-9]+" abi "${abi}")
set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS csrc/prism.h)

project(prism VERSION ${abi} DESCRIPTION "CPU kernels for low-bit language models" LANGUAGES C)
include(GNUInstallDirs)

if(NOT CMAKE_C_COMPILER_ID MATCHES "GNU|Clang")
    message(FATAL_ERROR "The kernels need gcc or clang; on Windows, use MinGW-w64.")
endif()
if(PROJECT_IS_TOP_LEVEL AND NOT CMAKE_BUILD_TYPE)
    set(CMAKE_BUILD_TYPE Release)
endif()
set(CMAKE_C_STANDARD 11)
set(CMAKE_C_EXTENSIONS OFF)
set(CMAKE_POSITION_INDEPENDENT_CODE ON)

# As in Go, a file's suffix says which architecture it is for.
file(GLOB sources CONFIGURE_DEPENDS csrc/*.c)
if(NOT CMAKE_SYSTEM_PROCESSOR MATCHES "^(x86_64|amd64|AMD64)$")
    list(FILTER sources EXCLUDE REGEX "_amd64\\.c$")
endif()
if(NOT CMAKE_SYSTEM_PROCESSOR MATCHES "^(aarch64|arm64|ARM64)$")
    list(FILTER sources EXCLUDE REGEX "_arm64\\.c$")
endif()
if(NOT WIN32)
    set(system_libraries -lm -lpthread)
endif()

add_library(prism_objects OBJECT ${sources})
add_library(prism_static STATIC $<TARGET_OBJECTS:prism_objects>)
add_library(prism_shared SHARED $<TARGET_OBJECTS:prism_objects>)
set_target_properties(prism_static prism_shared PROPERTIES OUTPUT_NAME prism)
set_target_properties(prism_shared PROPERTIES SOVERSION ${abi})
target_link_libraries(prism_static INTERFACE ${system_libraries})
target_link_libraries(prism_shared PRIVATE ${system_libraries})
target_include_directories(prism_static INTERFACE csrc)
target_include_directories(prism_shared INTERFACE csrc)

# The paths are relative to the .pc file, so that an installed tree can move.
file(RELATIVE_PATH pc_includedir ${CMAKE_INSTALL_FULL_LIBDIR}/pkgconfig ${CMAKE_INSTALL_FULL_INCLUDEDIR})
list(JOIN system_libraries " " pc_libraries)
file(CONFIGURE OUTPUT prism.pc @ONLY CONTENT [[
libdir=${pcfiledir}/..
includedir=${pcfiledir}/@pc_includedir@

Name: prism
Description: @PROJECT_DESCRIPTION@
Version: @PROJECT_VERSION@
Cflags: -I${includedir}
Libs: -L${libdir} -lprism
Libs.private: @pc_libraries@
]])

install(TARGETS prism_static prism_shared)
install(FILES csrc/prism.h TYPE INCLUDE)
install(FILES ${PROJECT_BINARY_DIR}/prism.pc DESTINATION ${CMAKE_INSTALL_LIBDIR}/pkgconfig)
