// The device's files in /sys and /dev. Package sysfs says what an open one is.
#ifndef VERBENA_FILES_H
#define VERBENA_FILES_H

#include "engine.h"

// verbena_open_file returns a descriptor for an absolute path.
long verbena_open_file(char *path, int flags);

// What file_open returns for a path that is not the device's.
#define NOT_OURS (-2)

// file_open is as openat.
INTERNAL int file_open(int directory, const char *path, int flags);
// file_is_directory reports whether fd is one of the device's directories.
INTERNAL bool file_is_directory(int fd);
// file_is_ours reports whether an absolute path is one that the engine serves.
INTERNAL bool file_is_ours(const char *path);

#endif
