// Programs that fork.
#include <netinet/in.h>

#include "common.h"

static void generations_talk_to_their_parents(void)
{
	use_device();
	for (int generation = 0; generation < 4; generation++) {
		int socket;
		pid_t child = fork_with(&socket);
		struct end e = meet(socket);
		exchange(&e);
		if (child) {
			CHECK(status_of(child) == 0);
			return;
		}
	}
}

static void child_exit_leaves_the_parent_working(void)
{
	struct end e = new_loop();

	for (int i = 0; i < 3; i++) {
		pid_t child = i == 2 ? vfork() : fork();
		if (child == 0 && i == 0)
			exit(0);
		if (child == 0) {
			signal(SIGPIPE, SIG_IGN);
			closefrom(3);
			_exit(0);
		}
		CHECK(status_of(child) == 0);
		exchange(&e);
	}
	CHECK(system("true") == 0);
	exchange(&e);
}

static void child_destroys_what_it_has_inherited(void)
{
	struct end e = new_loop();
	pid_t child = fork();

	if (child == 0) {
		destroy_end(&e);
		exit(0);
	}
	CHECK(status_of(child) == 0);
	exchange(&e);
}

// The child's only thread ends by returning, while the engine's go on.
static void *fork_and_return(void *unused)
{
	use_device();
	pid_t child = fork();
	if (child == 0)
		use_device();
	else
		CHECK(status_of(child) == 0);
	return unused;
}

static void *fork_at_once(void *unused)
{
	for (int i = 0; i < 3; i++) {
		pid_t child = fork();
		if (child == 0) {
			use_device();
			exit(0);
		}
		CHECK(status_of(child) == 0);
	}
	return unused;
}

// The first fork comes while another thread loads the engine.
static void from_any_thread_at_any_time(void)
{
	pthread_t worker = start_thread(keep_busy, NULL);

	join(start_thread(fork_at_once, NULL));
	join(start_thread(fork_and_return, NULL));
	await_rounds(1);
	busy = false;
	join(worker);
}

static void daemon_outlives_its_parent(void)
{
	int socket;
	pid_t child = fork_with(&socket);

	if (child == 0) {
		use_device();
		CHECK(!daemon(0, 1));
	} else {
		CHECK(status_of(child) == 0);
	}
	struct end e = meet(socket);
	exchange(&e);
}

static void child_keeps_no_port_of_its_parent(void)
{
	int socket;
	struct sockaddr_in port = {.sin_family = AF_INET};
	socklen_t length = sizeof port;
	int fds[1024];
	pid_t parent = fork_with(&socket);

	if (parent == 0) {
		struct end e = meet(socket);
		exchange(&e);
		if (fork() == 0) {
			for (int i = list_descriptors(fds) - 1; i >= 0; i--) {
				length = sizeof port;
				CHECK(getsockname(fds[i], (struct sockaddr *)&port, &length) != 0 || port.sin_family == AF_UNIX);
				CHECK(fds[i] < 20);
			}
			tell(socket);
			CHECK(read(socket, &(char){0}, 1) == 0); // until the test ends
			_exit(0);
		}
		pause();
	}
	struct end e = meet(socket);
	exchange(&e);
	hear(socket);
	// Over shared memory, this waits for as long as anyone has the peer's socket.
	kill(parent, SIGSTOP);
	CHECK(waitpid(parent, NULL, WUNTRACED) == parent);
	post_send(&e);
	kill(parent, SIGKILL);
	status_of(parent);
	CHECK(next_status(&e) == IBV_WC_RETRY_EXC_ERR);
}

MAIN(SCENARIO(generations_talk_to_their_parents), SCENARIO(child_exit_leaves_the_parent_working),
     SCENARIO(child_destroys_what_it_has_inherited), SCENARIO(from_any_thread_at_any_time),
     SCENARIO(daemon_outlives_its_parent), SCENARIO(child_keeps_no_port_of_its_parent))
