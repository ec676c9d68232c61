// Programs that close or replace descriptors which are not theirs.
#include <arpa/inet.h>
#include <rdma/rdma_cma.h>

#include "common.h"

#define KEPT 5 // stdin, stdout, stderr and a socket pair

// Has the engine open each kind of descriptor that it keeps, and then calls disturb.
static void survive(void (*disturb)(void))
{
	struct sockaddr_in address = {.sin_family = AF_INET, .sin_addr.s_addr = htonl(INADDR_LOOPBACK)};
	struct rdma_cm_id *id;
	struct stat status;
	int socket;
	pid_t child = fork_with(&socket);
	struct end e = meet(socket);

	exchange(&e);
	if (child) {
		exchange(&e);
		CHECK(status_of(child) == 0);
		return;
	}
	struct rdma_event_channel *channel = CHECK(rdma_create_event_channel());
	CHECK(!rdma_create_id(channel, &id, NULL, RDMA_PS_TCP));
	CHECK(!rdma_bind_addr(id, (struct sockaddr *)&address) && !rdma_listen(id, 1));
	// The low numbers are only those that a real device gives the program.
	for (int fd = KEPT; fd < 256; fd++)
		CHECK(fcntl(fd, F_GETFD) < 0 || fd == e.context->cmd_fd || fd == e.context->async_fd || fd == e.channel->fd ||
		      fd == channel->fd || fd == id->verbs->cmd_fd || fd == id->verbs->async_fd);
	CHECK(!ibv_req_notify_cq(e.cq, 0));

	disturb();
	int file = open("file", O_CREAT | O_RDWR, 0600);
	for (int i = 0; i < 700 && dup(file) >= 0; i++)
		continue;
	exchange(&e);
	use_device();
	CHECK(!fstat(file, &status) && status.st_size == 0);
}

static void close_in_a_loop(void)
{
	for (int fd = KEPT; fd < 1024; fd++)
		close(fd);
}

static void close_a_range(void)
{
	CHECK(!close_range(KEPT, ~0U, 0) || errno == ENOSYS);
}

static void close_from(void)
{
	int highest = fcntl(STDIN_FILENO, F_DUPFD, 900);

	closefrom(KEPT);
	CHECK(highest >= 0 && fcntl(highest, F_GETFD) < 0 && fcntl(KEPT, F_GETFD) < 0);
}

static void replace(void)
{
	int file = open("file", O_CREAT | O_RDWR, 0600);

	for (int fd = KEPT; fd < 256; fd++)
		CHECK(dup2(file, fd) == fd);
	for (int fd = 512; fd < 600; fd++)
		CHECK(dup2(file, fd) == fd || errno == EBUSY);
}

static void closed_in_a_loop(void) { survive(close_in_a_loop); }
static void closed_as_a_range(void) { survive(close_a_range); }
static void closed_from_a_number(void) { survive(close_from); }
static void replaced(void) { survive(replace); }

static void standard_ones_closed_at_the_start(void)
{
	report_fd = fcntl(STDERR_FILENO, F_DUPFD, 100);
	close_range(0, 2, 0);
	CHECK(ibv_get_device_list(NULL));
	for (int fd = 0; fd <= 2; fd++)
		CHECK(open("file", O_CREAT | O_RDWR, 0600) == fd);
	use_device();
	CHECK(lseek(0, 0, SEEK_END) == 0);
}

MAIN(SCENARIO(closed_in_a_loop), SCENARIO(closed_as_a_range), SCENARIO(closed_from_a_number), SCENARIO(replaced),
     SCENARIO(standard_ones_closed_at_the_start))
