// What librdmacm's users rely on and its example programs do not show. The first
// argument names a check; "echo" and "ask" are the two ends of one with a port.
#include <arpa/inet.h>
#include <errno.h>
#include <fcntl.h>
#include <poll.h>
#include <pthread.h>
#include <rdma/rdma_cma.h>
#include <rdma/rdma_verbs.h>
#include <signal.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/epoll.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <sys/time.h>
#include <sys/wait.h>
#include <unistd.h>

#include "check.h"
#include "system_call.h"

static struct rdma_event_channel *channel;

static struct sockaddr *loopback(__be16 port)
{
	static struct sockaddr_in address;

	address = (struct sockaddr_in){.sin_family = AF_INET, .sin_port = port, .sin_addr = {htonl(INADDR_LOOPBACK)}};
	return (struct sockaddr *)&address;
}

static struct rdma_cm_id *new_id(struct rdma_event_channel *on)
{
	struct rdma_cm_id *id;

	CHECK(rdma_create_id(on, &id, NULL, RDMA_PS_TCP) == 0);
	return id;
}

static struct rdma_cm_id *expect(enum rdma_cm_event_type type)
{
	struct rdma_cm_event *event;

	CHECK(rdma_get_cm_event(channel, &event) == 0);
	CHECK(event->event == type);
	struct rdma_cm_id *id = event->id;
	rdma_ack_cm_event(event);
	return id;
}

static struct rdma_cm_id *listen_on(struct rdma_event_channel *on, __be16 port)
{
	struct rdma_cm_id *id = new_id(on);

	CHECK(rdma_bind_addr(id, loopback(port)) == 0);
	CHECK(rdma_listen(id, 0) == 0);
	return id;
}

static void create_qp(struct rdma_cm_id *id)
{
	struct ibv_qp_init_attr attr = {.qp_type = IBV_QPT_RC, .cap = {1, 1, 1, 1, 16}, .sq_sig_all = 1};

	CHECK(rdma_create_qp(id, NULL, &attr) == 0);
}

static struct rdma_cm_id *route_to(__be16 port)
{
	struct rdma_cm_id *id = new_id(NULL);

	CHECK(rdma_resolve_addr(id, NULL, loopback(port), 2000) == 0);
	CHECK(rdma_resolve_route(id, 2000) == 0);
	create_qp(id);
	return id;
}

static void make_an_event(void)
{
	CHECK(rdma_resolve_addr(new_id(channel), NULL, loopback(htons(1)), 2000) == 0);
}

static void check_nonblocking(void)
{
	struct rdma_cm_event *event;
	struct epoll_event ready = {.events = EPOLLIN | EPOLLET};
	struct pollfd polled = {.fd = channel->fd, .events = POLLIN};
	int epoll = epoll_create1(0);

	CHECK(fcntl(channel->fd, F_SETFL, O_NONBLOCK) == 0);
	CHECK(epoll_ctl(epoll, EPOLL_CTL_ADD, channel->fd, &ready) == 0);
	for (int i = 0; i < 3; i++) {
		CHECK(poll(&polled, 1, 0) == 0);
		CHECK(rdma_get_cm_event(channel, &event) == -1 && errno == EAGAIN);
		make_an_event();
		CHECK(epoll_wait(epoll, &ready, 1, -1) == 1);
		expect(RDMA_CM_EVENT_ADDR_RESOLVED);
	}
}

static int ticks[2];

static void tick(int signal)
{
	(void)!write(ticks[1], "", 1);
}

static void *make_an_event_after_some_ticks(void *unused)
{
	char byte;

	for (int i = 0; i < 10; i++)
		CHECK(read(ticks[0], &byte, 1) == 1);
	make_an_event();
	return NULL;
}

static void check_signals(void)
{
	struct rdma_cm_event *event;
	struct timeval often = {.tv_usec = 2000};
	pthread_t thread;
	pthread_attr_t deaf;
	sigset_t all;

	CHECK(pipe(ticks) == 0);
	sigfillset(&all);
	pthread_attr_init(&deaf);
	pthread_attr_setsigmask_np(&deaf, &all);
	CHECK(pthread_create(&thread, &deaf, make_an_event_after_some_ticks, NULL) == 0);
	sigaction(SIGALRM, &(struct sigaction){.sa_handler = tick, .sa_flags = SA_RESTART}, NULL);
	setitimer(ITIMER_REAL, &(struct itimerval){often, often}, NULL);
	expect(RDMA_CM_EVENT_ADDR_RESOLVED);

	sigaction(SIGALRM, &(struct sigaction){.sa_handler = tick}, NULL);
	CHECK(rdma_get_cm_event(channel, &event) == -1 && errno == EINTR);
}

static long waiter;

static void *wait_for_an_event(void *unused)
{
	struct rdma_cm_event *event;

	__atomic_store_n(&waiter, gettid(), __ATOMIC_RELEASE);
	rdma_get_cm_event(channel, &event);
	return NULL;
}

static void check_closed_under_a_waiter(void)
{
	pthread_t thread;
	void *result;

	CHECK(pthread_create(&thread, NULL, wait_for_an_event, NULL) == 0);
	await_system_call(&waiter, SYS_recvfrom);
	close(channel->fd);
	await_system_call(&waiter, SYS_futex);
	pthread_cancel(thread);
	CHECK(pthread_join(thread, &result) == 0 && result == PTHREAD_CANCELED);
}

static void check_close(void)
{
	__be16 port = rdma_get_src_port(listen_on(channel, 0));

	CHECK(rdma_bind_addr(new_id(NULL), loopback(port)) == -1 && errno == EADDRINUSE);
	rdma_destroy_event_channel(channel);
	listen_on(NULL, port);
}

// The library does not see this descriptor close.
static void check_number_reused(void)
{
	int ends[2];
	char byte;

	CHECK(socketpair(AF_UNIX, SOCK_STREAM, 0, ends) == 0);
	CHECK(syscall(SYS_dup3, ends[0], channel->fd, 0) == channel->fd);
	CHECK(write(channel->fd, "x", 1) == 1);
	CHECK(read(ends[1], &byte, 1) == 1 && byte == 'x');
}

static void check_bad_addresses(void)
{
	void *gone = mmap(NULL, 4096, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
	// CREATE_ID. The kernel's header cannot be included beside librdmacm's.
	struct {
		uint32_t cmd;
		uint16_t in, out;
		uint64_t uid, response;
		uint16_t space;
	} command = {.in = 24, .out = 4, .response = (uintptr_t)gone, .space = RDMA_PS_TCP};

	CHECK(write(channel->fd, gone, sizeof command) == -1 && errno == EFAULT);
	CHECK(write(channel->fd, &command, sizeof command) == -1 && errno == EFAULT);
	CHECK(rdma_set_option(new_id(channel), RDMA_OPTION_ID, RDMA_OPTION_ID_TOS, NULL, 1) == -1 && errno == EFAULT);
}

static void check_fork(void)
{
	struct rdma_cm_id *listener = listen_on(channel, 0), *id;
	__be16 port = rdma_get_src_port(listener);
	int status;

	pid_t child = fork();
	if (child == 0) {
		CHECK(rdma_create_id(channel, &id, NULL, RDMA_PS_TCP) == -1 && errno == EACCES);
		rdma_destroy_event_channel(channel);
		CHECK(rdma_connect(route_to(port), NULL) == 0);
		exit(0); // which disconnects
	}
	id = expect(RDMA_CM_EVENT_CONNECT_REQUEST);
	create_qp(id);
	CHECK(rdma_accept(id, NULL) == 0);
	expect(RDMA_CM_EVENT_ESTABLISHED);
	expect(RDMA_CM_EVENT_DISCONNECTED);
	CHECK(waitpid(child, &status, 0) == child && status == 0);
}

static void check_killed_peer(void)
{
	__be16 port = rdma_get_src_port(listen_on(channel, 0));

	pid_t child = fork();
	if (child == 0) {
		CHECK(rdma_connect(route_to(port), NULL) == 0);
		for (;;)
			pause();
	}
	struct rdma_cm_id *id = expect(RDMA_CM_EVENT_CONNECT_REQUEST);
	create_qp(id);
	CHECK(rdma_accept(id, NULL) == 0);
	expect(RDMA_CM_EVENT_ESTABLISHED);
	kill(child, SIGKILL);
	expect(RDMA_CM_EVENT_DISCONNECTED);
}

static void check_route(void)
{
	struct rdma_cm_id *id = route_to(htons(1));
	struct ibv_port_attr port;
	union ibv_gid gid;

	CHECK(ibv_query_port(id->verbs, id->port_num, &port) == 0);
	CHECK(ibv_query_gid(id->verbs, id->port_num, 0, &gid) == 0);
	CHECK(id->route.num_paths == 1);
	CHECK(id->route.path_rec->mtu == port.active_mtu);
	CHECK(id->route.path_rec->pkey == 0xffff);
	CHECK(memcmp(&id->route.addr.addr.ibaddr.sgid, &gid, sizeof gid) == 0);
	CHECK(rdma_get_dst_port(id) == htons(1) && rdma_get_src_port(id) != 0);
	CHECK(rdma_connect(id, NULL) == -1 && errno == ECONNREFUSED);
}

static void exchange(struct rdma_cm_id *id, bool accept)
{
	static char received[6];
	struct ibv_mr *mr = rdma_reg_msgs(id, received, sizeof received);
	struct ibv_wc wc;

	CHECK(mr && rdma_post_recv(id, NULL, received, sizeof received, mr) == 0);
	CHECK((accept ? rdma_accept(id, NULL) : rdma_connect(id, NULL)) == 0);
	CHECK(rdma_post_send(id, NULL, "hello", 6, NULL, IBV_SEND_INLINE) == 0);
	CHECK(rdma_get_send_comp(id, &wc) == 1 && wc.status == IBV_WC_SUCCESS);
	CHECK(rdma_get_recv_comp(id, &wc) == 1 && wc.status == IBV_WC_SUCCESS);
	CHECK(strcmp(received, "hello") == 0);
}

static void echo(__be16 port)
{
	struct rdma_cm_id *listener = listen_on(NULL, port), *id;

	fprintf(stderr, "listening\n");
	CHECK(rdma_get_request(listener, &id) == 0);
	create_qp(id);
	exchange(id, true);
}

int main(int argc, char **argv)
{
	static const struct {
		const char *name;
		void (*run)(void);
	} checks[] = {
		{"nonblocking", check_nonblocking}, {"signals", check_signals}, {"closed-under-a-waiter", check_closed_under_a_waiter},
		{"close", check_close}, {"number-reused", check_number_reused}, {"bad-addresses", check_bad_addresses},
		{"fork", check_fork}, {"killed-peer", check_killed_peer}, {"route", check_route},
	};

	channel = rdma_create_event_channel();
	CHECK(channel);
	if (argc == 3) {
		if (strcmp(argv[1], "echo") == 0)
			echo(htons(atoi(argv[2])));
		else
			exchange(route_to(htons(atoi(argv[2]))), false);
		return 0;
	}
	for (size_t i = 0; i < sizeof checks / sizeof *checks; i++) {
		if (strcmp(argv[1], checks[i].name) == 0) {
			checks[i].run();
			return 0;
		}
	}
	return 2;
}
