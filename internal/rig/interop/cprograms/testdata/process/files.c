// The device's files in /sys and /dev.
#include <glob.h>
#include <limits.h>

#include "common.h"

#define DEVICE "/sys/class/infiniband/rxe_user"

static void agree_with_verbs(void)
{
	struct ibv_context *context = open_device();
	union ibv_gid gid;
	char path[PATH_MAX];

	CHECK(!ibv_query_gid(context, 1, 1, &gid));
	snprintf(path, sizeof path, "%s/ports/1/gids/1", context->device->ibdev_path);
	FILE *file = CHECK(fopen(path, "re"));
	for (int i = 0; i < 16; i += 2) {
		unsigned group;
		CHECK(fscanf(file, "%x:", &group) == 1);
		CHECK(group == (gid.raw[i] << 8 | gid.raw[i + 1]));
	}
}

static void have_status(void)
{
	struct stat by_path, by_fd;
	struct statx extended;
	char resolved[PATH_MAX];

	CHECK(!stat("/dev/infiniband/uverbs0", &by_path) && S_ISCHR(by_path.st_mode));
	CHECK(!access("/dev/infiniband/uverbs0", R_OK | W_OK));
	CHECK(!lstat("/dev/infiniband/rdma_cm", &by_path) && S_ISCHR(by_path.st_mode));
	CHECK(!statx(AT_FDCWD, DEVICE, 0, STATX_TYPE, &extended) && S_ISDIR(extended.stx_mode));
	CHECK(!stat(DEVICE "/node_guid", &by_path) && S_ISREG(by_path.st_mode));
	CHECK(!fstat(open(DEVICE "/node_guid", O_RDONLY), &by_fd) && by_fd.st_ino == by_path.st_ino);
	CHECK(access(DEVICE "/node_guid", W_OK) == -1 && errno == EACCES);
	CHECK(stat(DEVICE "/absent", &by_path) == -1 && errno == ENOENT);
	CHECK(readlink(DEVICE, resolved, sizeof resolved) == -1 && errno == EINVAL);
	CHECK(!strcmp(CHECK(realpath("/sys//class/./infiniband/rxe_user/ports/../device", resolved)), DEVICE "/device"));
	CHECK(!strcmp(CHECK(realpath("/sys/class/infiniband/..", NULL)), "/sys/class"));
}

static void can_be_listed(void)
{
	struct dirent **entries;
	glob_t found;
	char state[16] = "";

	DIR *ports = CHECK(opendir(DEVICE "/ports"));
	for (int pass = 0; pass < 2; pass++) {
		CHECK(!strcmp(CHECK(readdir(ports))->d_name, "."));
		CHECK(!strcmp(CHECK(readdir(ports))->d_name, ".."));
		struct dirent *port = CHECK(readdir(ports));
		CHECK(!strcmp(port->d_name, "1") && port->d_type == DT_DIR);
		errno = 0;
		CHECK(!readdir(ports) && errno == 0);
		rewinddir(ports);
	}
	CHECK(read(openat(dirfd(ports), "1/state", O_RDONLY), state, sizeof state - 1) > 0);
	CHECK(!strcmp(state, "4: ACTIVE\n"));
	CHECK(!closedir(ports));

	CHECK(scandir("/dev/infiniband", &entries, NULL, alphasort) == 4);
	CHECK(!strcmp(entries[2]->d_name, "rdma_cm") && !strcmp(entries[3]->d_name, "uverbs0"));
	CHECK(!glob("/sys/class/infiniband/*/device/net/*", 0, NULL, &found));
	CHECK(found.gl_pathc == 1 && !strcmp(found.gl_pathv[0], DEVICE "/device/net/lo"));
}

static void leave_other_files_alone(void)
{
	struct stat status;

	umask(0);
	CHECK(!mkdir("infiniband", 0700));
	CHECK(!fstat(open("infiniband/rdma_cm", O_CREAT | O_WRONLY, 0640), &status) && status.st_mode == (S_IFREG | 0640));
	CHECK(stat("/sys/class/infinibandx", &status) == -1 && errno == ENOENT);
	CHECK(!stat("/proc/self/task", &status) && status.st_nlink == 3); // one thread, so no engine
}

MAIN(SCENARIO(agree_with_verbs), SCENARIO(have_status), SCENARIO(can_be_listed), SCENARIO(leave_other_files_alone))
