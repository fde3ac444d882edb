# The toolchain with which tools/build-wheel builds for another architecture.
set(CMAKE_SYSTEM_NAME Linux)
set(CMAKE_SYSTEM_PROCESSOR $ENV{TARGET_ARCH})
set(CMAKE_CXX_COMPILER $ENV{TARGET_TRIPLE}-g++)
set(CMAKE_SYSROOT $ENV{TARGET_SYSROOT})
foreach(kind LIBRARY INCLUDE)
  set(CMAKE_FIND_ROOT_PATH_MODE_${kind} ONLY)
endforeach()
set(CMAKE_FIND_ROOT_PATH_MODE_PROGRAM NEVER)
