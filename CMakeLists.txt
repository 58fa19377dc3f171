cmake_minimum_required(VERSION 3.26)
project(tfxio_lite LANGUAGES CXX)

option(TFXIO_WERROR "Treat compiler warnings as errors" OFF)

set(CMAKE_CXX_STANDARD 17)
set(CMAKE_CXX_STANDARD_REQUIRED ON)
set(CMAKE_POSITION_INDEPENDENT_CODE ON)
set(CMAKE_CXX_VISIBILITY_PRESET hidden)

find_package(Python 3.10 REQUIRED COMPONENTS Interpreter Development.Module Development.SABIModule NumPy)
find_package(nanobind CONFIG REQUIRED)

file(GLOB_RECURSE sources CONFIGURE_DEPENDS tfxio_lite/_native/*.cc)
# What depends on Python's version is in the package nanobind-backend, so one build serves them all.
nanobind_add_module(_core BACKEND_MODULE nanobind_backend
  NOMINSIZE NOSTRIP NB_SUPPRESS_WARNINGS ${sources})
target_include_directories(_core PRIVATE tfxio_lite/_native)
target_include_directories(_core SYSTEM PRIVATE ${Python_NumPy_INCLUDE_DIRS})
if(MSVC)
  # Its default mode has an older parser of lambdas, which is not the standard's.
  target_compile_options(_core PRIVATE /permissive-)
endif()
if(TFXIO_WERROR)
  target_compile_options(_core PRIVATE -Wall -Wextra -Wshadow -Wconversion -Werror)
endif()
install(TARGETS _core LIBRARY DESTINATION tfxio_lite/_native)
