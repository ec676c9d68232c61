// Lists the device's directories in /sys and /dev. An open one is a file with a line for
// each entry, and its stream is the C library's, so closedir, dirfd and rewinddir just work.
#include <dirent.h>
#include <fcntl.h>
#include <glob.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "files.h"
#include "interpose.h"

INTERPOSE(DIR *, fdopendir, (int fd))
{
	DIR *stream = NEXT(fdopendir)(fd);
	if (stream || errno != ENOTDIR || !file_is_directory(fd))
		return stream;
	// The C library wants a real directory, so fd is one for a moment.
	int ours = fcntl(fd, F_DUPFD_CLOEXEC, 0);
	int real = open("/", O_RDONLY | O_DIRECTORY | O_CLOEXEC);
	if (ours >= 0 && real >= 0 && dup3(real, fd, O_CLOEXEC) == fd) {
		stream = NEXT(fdopendir)(fd);
		dup3(ours, fd, O_CLOEXEC);
	}
	if (ours >= 0)
		close(ours);
	if (real >= 0)
		close(real);
	return stream;
}

static DIR *stream_of(int fd)
{
	DIR *stream = fd < 0 ? NULL : our_fdopendir(fd);
	if (!stream && fd >= 0)
		close(fd);
	return stream;
}

#define AS_DIRECTORY (O_RDONLY | O_DIRECTORY | O_CLOEXEC)

INTERPOSE(DIR *, opendir, (const char *path))
{
	int fd = file_open(AT_FDCWD, path, AS_DIRECTORY);
	return fd == NOT_OURS ? NEXT(opendir)(path) : stream_of(fd);
}

// Returns an entry that stays valid. There are few names, and each is kept once.
static struct dirent *entry_for(const char *name, unsigned char type)
{
	static struct known {
		struct known *next;
		struct dirent entry;
	} *all;

	// The list only grows, at its head.
	struct known *first = __atomic_load_n(&all, __ATOMIC_ACQUIRE);
	for (struct known *known = first; known; known = known->next)
		if (known->entry.d_type == type && !strcmp(known->entry.d_name, name))
			return &known->entry;
	struct known *added = malloc(sizeof *added);
	if (!added)
		return NULL;
	*added = (struct known){first, {.d_ino = 1, .d_reclen = sizeof added->entry, .d_type = type}};
	strcpy(added->entry.d_name, name);
	while (!__atomic_compare_exchange_n(&all, &added->next, added, false, __ATOMIC_RELEASE, __ATOMIC_RELAXED))
		continue;
	return &added->entry;
}

// A line is a letter for the type, a space and the name.
static struct dirent *next_entry(int fd)
{
	char line[128];
	off_t at = lseek(fd, 0, SEEK_CUR);
	ssize_t length = pread(fd, line, sizeof line, at);
	char *end = length > 0 ? memchr(line, '\n', length) : NULL;
	if (!end)
		return NULL;
	*end = '\0';
	lseek(fd, at + (end + 1 - line), SEEK_SET);
	return entry_for(line + 2, line[0] == 'd' ? DT_DIR : line[0] == 'c' ? DT_CHR : DT_REG);
}

INTERPOSE(struct dirent *, readdir, (DIR *stream))
{
	int before = errno;
	errno = 0;
	struct dirent *entry = NEXT(readdir)(stream);
	if (!entry && errno == ENOTDIR && file_is_directory(dirfd(stream))) {
		errno = 0;
		entry = next_entry(dirfd(stream));
	}
	if (errno == 0)
		errno = before;
	return entry;
}
ALSO(readdir, readdir64);

typedef int filter_function(const struct dirent *);
typedef int compare_function(const struct dirent **, const struct dirent **);

INTERPOSE(int, scandirat, (int at, const char *path, struct dirent ***out, filter_function *filter, compare_function *compare))
{
	int fd = file_open(at, path, AS_DIRECTORY);
	if (fd == NOT_OURS)
		return NEXT(scandirat)(at, path, out, filter, compare);
	if (fd < 0)
		return -1;
	int count = 0;
	struct dirent **list = calloc(lseek(fd, 0, SEEK_END), sizeof *list); // more than it has lines
	lseek(fd, 0, SEEK_SET);
	for (struct dirent *entry; list && (entry = next_entry(fd));) {
		if (filter && !filter(entry))
			continue;
		list[count] = malloc(sizeof *entry);
		if (list[count]) {
			*list[count++] = *entry;
			continue;
		}
		while (count > 0)
			free(list[--count]);
		free(list);
		list = NULL;
	}
	close(fd);
	if (!list)
		return or_minus_one(-ENOMEM);
	if (compare)
		qsort(list, count, sizeof *list, (int (*)(const void *, const void *))compare);
	*out = list;
	return count;
}
ALSO(scandirat, scandirat64);

INTERPOSE(int, scandir, (const char *path, struct dirent ***out, filter_function *filter, compare_function *compare))
{
	return our_scandirat(AT_FDCWD, path, out, filter, compare);
}
ALSO(scandir, scandir64);

static void *glob_open(const char *path) { return our_opendir(path); }
static struct dirent *glob_read(void *stream) { return our_readdir(stream); }
static void glob_close(void *stream) { closedir(stream); }

INTERPOSE(int, glob, (const char *pattern, int flags, int (*failed)(const char *, int), glob_t *found))
{
	if (pattern && found && !(flags & GLOB_ALTDIRFUNC) && file_is_ours(pattern)) {
		flags |= GLOB_ALTDIRFUNC;
		found->gl_opendir = glob_open;
		found->gl_readdir = glob_read;
		found->gl_closedir = glob_close;
		found->gl_stat = stat;
		found->gl_lstat = lstat;
	}
	return NEXT(glob)(pattern, flags, failed, found);
}
ALSO(glob, glob64);
