// Shows the device in /sys and /dev, by standing in for the calls that take a path.
#include <fcntl.h>
#include <limits.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "cm.h"
#include "files.h"
#include "interpose.h"

// No path of ours is longer. PATH_MAX would be too much for a small stack.
#define PATH_ROOM 256
#define MEMFD_PREFIX "/memfd:verbena:"
#define MEMFD_SUFFIX " (deleted)"

static const char *const roots[] = {
	"/sys/class/infiniband",
	"/sys/class/infiniband_verbs",
	"/sys/class/misc/rdma_cm",
	"/dev/infiniband",
};

// Until the program has opened a file of ours, a relative path can lead to one only by its name.
static bool any_opened;

static bool is_under(const char *path, const char *root)
{
	for (; *root; root++, path++) {
		if (*path != *root)
			return false;
		while (path[0] == '/' && (path[1] == '/' || (path[1] == '.' && path[2] == '/')))
			path += path[1] == '/' ? 1 : 2;
	}
	return *path == '\0' || *path == '/';
}

bool file_is_ours(const char *path)
{
	for (size_t i = 0; i < sizeof roots / sizeof *roots; i++)
		if (is_under(path, roots[i]))
			return true;
	return false;
}

// Turns the status of a memory file that the engine made into that of the file it stands for.
static bool disguise(struct stat *status)
{
	if (status->st_nlink != 0 || !S_ISREG(status->st_mode) || !(status->st_mode & S_ISVTX))
		return false;
	mode_t mode = status->st_mode;
	status->st_mode = mode & S_ISUID ? S_IFDIR | 0555 : mode & S_IWUSR ? S_IFCHR | 0666 : S_IFREG | 0444;
	status->st_nlink = 1;
	status->st_ino = status->st_mtim.tv_nsec;
	return true;
}

static bool our_status(int fd, struct stat *status)
{
	return syscall(SYS_fstat, fd, status) == 0 && disguise(status);
}

bool file_is_directory(int fd)
{
	struct stat status;
	return our_status(fd, &status) && S_ISDIR(status.st_mode);
}

// Writes the path by which fd was opened, and returns its length or -1.
static int path_of(int fd, char path[PATH_ROOM])
{
	char link[32] = "/proc/self/cwd";
	if (fd != AT_FDCWD)
		snprintf(link, sizeof link, "/proc/self/fd/%d", fd);
	long length = syscall(SYS_readlinkat, AT_FDCWD, link, path, PATH_ROOM - 1);
	if (length < 0)
		return -1;
	if (length > (long)strlen(MEMFD_PREFIX MEMFD_SUFFIX) && !memcmp(path, MEMFD_PREFIX, strlen(MEMFD_PREFIX))) {
		length -= strlen(MEMFD_PREFIX MEMFD_SUFFIX);
		memmove(path, path + strlen(MEMFD_PREFIX), length);
	}
	path[length] = '\0';
	return length;
}

static bool may_lead_to_ours(int directory, const char *relative)
{
	if (strstr(relative, "infiniband") || strstr(relative, "rdma_cm"))
		return true;
	return directory != AT_FDCWD && __atomic_load_n(&any_opened, __ATOMIC_RELAXED) && file_is_directory(directory);
}

int file_open(int directory, const char *path, int flags)
{
	char whole[PATH_ROOM];

	if (!path || !*path)
		return NOT_OURS;
	if (*path != '/') {
		int before = errno;
		int length = may_lead_to_ours(directory, path) ? path_of(directory, whole) : -1;
		errno = before;
		if (length < 0 || snprintf(whole + length, PATH_ROOM - length, "/%s", path) >= PATH_ROOM - length)
			return NOT_OURS;
		path = whole;
	}
	if (!file_is_ours(path))
		return NOT_OURS;
	if (is_under(path, "/dev/infiniband/rdma_cm") && !(flags & (O_PATH | O_DIRECTORY)))
		return cm_open(flags);
	__atomic_store_n(&any_opened, true, __ATOMIC_RELAXED);
	return or_minus_one(ENGINE(verbena_open_file, (char *)path, flags));
}

// ON_FILE(directory, path, ours, otherwise) is the expression ours, which may use fd, if
// the path is a file of ours; -1 if it would be and is missing; and else otherwise.
#define ON_FILE(directory, path, ours, otherwise) ({ \
	int fd = file_open(directory, path, O_PATH | O_CLOEXEC); \
	long result_ = fd == NOT_OURS ? (otherwise) : fd < 0 ? -1 : (ours); \
	if (fd >= 0) \
		syscall(SYS_close, fd); \
	result_; \
})

// Opening.

// OPEN is the result of a call that opens path.
#define OPEN(directory, path, flags, otherwise) ({ \
	int fd_ = file_open(directory, path, flags); \
	fd_ == NOT_OURS ? (otherwise) : fd_; \
})

// MODE is the argument after flags, if there is one.
#define MODE(flags) ({ \
	va_list more_; \
	va_start(more_, flags); \
	mode_t mode_ = (flags & O_CREAT) || (flags & O_TMPFILE) == O_TMPFILE ? va_arg(more_, mode_t) : 0; \
	va_end(more_); \
	mode_; \
})

INTERPOSE(int, open, (const char *path, int flags, ...))
{
	return OPEN(AT_FDCWD, path, flags, NEXT(open)(path, flags, MODE(flags)));
}
ALSO(open, open64);

INTERPOSE(int, openat, (int at, const char *path, int flags, ...))
{
	return OPEN(at, path, flags, NEXT(openat)(at, path, flags, MODE(flags)));
}
ALSO(openat, openat64);

INTERPOSE(int, __open_2, (const char *path, int flags))
{
	return OPEN(AT_FDCWD, path, flags, NEXT(__open_2)(path, flags));
}
ALSO(__open_2, __open64_2);

INTERPOSE(int, __openat_2, (int at, const char *path, int flags))
{
	return OPEN(at, path, flags, NEXT(__openat_2)(at, path, flags));
}
ALSO(__openat_2, __openat64_2);

INTERPOSE(FILE *, fopen, (const char *path, const char *mode))
{
	int flags = (strpbrk(mode, "wa+") ? O_RDWR : O_RDONLY) | (strchr(mode, 'e') ? O_CLOEXEC : 0);
	int fd = file_open(AT_FDCWD, path, flags);
	if (fd == NOT_OURS)
		return NEXT(fopen)(path, mode);
	FILE *file = fd < 0 ? NULL : fdopen(fd, mode);
	if (!file && fd >= 0)
		close(fd);
	return file;
}
ALSO(fopen, fopen64);

// Status. Programs built with a C library before 2.33 call the forms with an x.

// Finishes a call that has filled in the status of fd.
static int show_status(int result, int fd, struct stat *status)
{
	if (result == 0 && S_ISSOCK(status->st_mode) && cm_owns(fd))
		status->st_mode = S_IFCHR | 0666;
	else if (result == 0)
		disguise(status);
	return result;
}

#define STAT(at, path, status, otherwise) \
	show_status(ON_FILE(at, path, syscall(SYS_fstat, fd, status), otherwise), path && *path ? -1 : at, status)

INTERPOSE(int, stat, (const char *path, struct stat *status))
{
	return STAT(AT_FDCWD, path, status, NEXT(stat)(path, status));
}
ALSO(stat, stat64);

INTERPOSE(int, lstat, (const char *path, struct stat *status))
{
	return STAT(AT_FDCWD, path, status, NEXT(lstat)(path, status));
}
ALSO(lstat, lstat64);

INTERPOSE(int, fstatat, (int at, const char *path, struct stat *status, int flags))
{
	return STAT(at, path, status, NEXT(fstatat)(at, path, status, flags));
}
ALSO(fstatat, fstatat64);

INTERPOSE(int, fstat, (int fd, struct stat *status))
{
	return show_status(NEXT(fstat)(fd, status), fd, status);
}
ALSO(fstat, fstat64);

INTERPOSE(int, __xstat, (int version, const char *path, struct stat *status))
{
	(void)version; // a 64-bit system has one layout
	return STAT(AT_FDCWD, path, status, syscall(SYS_newfstatat, AT_FDCWD, path, status, 0));
}
ALSO(__xstat, __xstat64);

INTERPOSE(int, __fxstatat, (int version, int at, const char *path, struct stat *status, int flags))
{
	(void)version;
	return STAT(at, path, status, syscall(SYS_newfstatat, at, path, status, flags));
}
ALSO(__fxstatat, __fxstatat64);

INTERPOSE(int, __lxstat, (int version, const char *path, struct stat *status))
{
	return our___fxstatat(version, AT_FDCWD, path, status, AT_SYMLINK_NOFOLLOW);
}
ALSO(__lxstat, __lxstat64);

INTERPOSE(int, __fxstat, (int version, int fd, struct stat *status))
{
	(void)version;
	return show_status(syscall(SYS_fstat, fd, status), fd, status);
}
ALSO(__fxstat, __fxstat64);

INTERPOSE(int, statx, (int at, const char *path, int flags, unsigned mask, struct statx *out))
{
	int result = ON_FILE(at, path, NEXT(statx)(fd, "", AT_EMPTY_PATH, mask | STATX_BASIC_STATS, out),
			     NEXT(statx)(at, path, flags, mask, out));
	if (result != 0)
		return result;
	struct stat status = {.st_mode = out->stx_mode, .st_nlink = out->stx_nlink, .st_ino = out->stx_ino};
	status.st_mtim.tv_nsec = out->stx_mtime.tv_nsec;
	show_status(0, path && *path ? -1 : at, &status);
	out->stx_mode = status.st_mode;
	out->stx_nlink = status.st_nlink;
	out->stx_ino = status.st_ino;
	return 0;
}

static int check_access(int fd, int wanted)
{
	struct stat status;
	if (syscall(SYS_fstat, fd, &status) != 0)
		return -1;
	disguise(&status);
	return or_minus_one(wanted & ~status.st_mode & S_IRWXO ? -EACCES : 0);
}

INTERPOSE(int, access, (const char *path, int wanted))
{
	return ON_FILE(AT_FDCWD, path, check_access(fd, wanted), NEXT(access)(path, wanted));
}

INTERPOSE(int, euidaccess, (const char *path, int wanted))
{
	return ON_FILE(AT_FDCWD, path, check_access(fd, wanted), NEXT(euidaccess)(path, wanted));
}
ALSO(euidaccess, eaccess);

INTERPOSE(int, faccessat, (int at, const char *path, int wanted, int flags))
{
	return ON_FILE(at, path, check_access(fd, wanted), NEXT(faccessat)(at, path, wanted, flags));
}

// None of the files is a link, or has the extended attributes that ls -l asks for.

#define REFUSE(name, error, at, parameters, arguments) \
	INTERPOSE(ssize_t, name, parameters) \
	{ \
		return ON_FILE(at, path, or_minus_one(-error), NEXT(name) arguments); \
	}

REFUSE(readlink, EINVAL, AT_FDCWD, (const char *path, char *to, size_t n), (path, to, n))
REFUSE(readlinkat, EINVAL, at, (int at, const char *path, char *to, size_t n), (at, path, to, n))
REFUSE(__readlink_chk, EINVAL, AT_FDCWD, (const char *path, char *to, size_t n, size_t room), (path, to, n, room))
REFUSE(__readlinkat_chk, EINVAL, at, (int at, const char *path, char *to, size_t n, size_t room), (at, path, to, n, room))
REFUSE(getxattr, ENOTSUP, AT_FDCWD, (const char *path, const char *key, void *to, size_t n), (path, key, to, n))
REFUSE(lgetxattr, ENOTSUP, AT_FDCWD, (const char *path, const char *key, void *to, size_t n), (path, key, to, n))
REFUSE(listxattr, ENOTSUP, AT_FDCWD, (const char *path, char *to, size_t n), (path, to, n))
REFUSE(llistxattr, ENOTSUP, AT_FDCWD, (const char *path, char *to, size_t n), (path, to, n))

INTERPOSE(char *, __realpath_chk, (const char *path, char *resolved, size_t room))
{
	char found[PATH_ROOM];
	int length = ON_FILE(AT_FDCWD, path, path_of(fd, found), NOT_OURS);
	if (length == NOT_OURS)
		return NEXT(__realpath_chk)(path, resolved, room);
	if (length < 0)
		return NULL;
	return resolved ? strcpy(resolved, found) : strdup(found);
}

// The next realpath may be the C library's oldest version, which cannot allocate.
INTERPOSE(char *, realpath, (const char *path, char *resolved))
{
	return our___realpath_chk(path, resolved, PATH_MAX);
}

INTERPOSE(char *, canonicalize_file_name, (const char *path))
{
	return our_realpath(path, NULL);
}
