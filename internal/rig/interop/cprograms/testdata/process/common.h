// What the programs of this directory share. Each takes the name of one of its scenarios.
#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <infiniband/verbs.h>
#include <poll.h>
#include <pthread.h>
#include <signal.h>
#include <stdatomic.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <unistd.h>

#include "../check.h"

struct scenario {
	const char *name;
	void (*run)(void);
};

#define SCENARIO(name) {#name, name}
#define MAIN(...) \
	int main(int argc, char **argv) \
	{ \
		const struct scenario all[] = {__VA_ARGS__, {0}}; \
		const struct scenario *chosen = all; \
		CHECK(argc == 2); \
		closefrom(3); \
		while (strcmp(CHECK(chosen->name), argv[1])) \
			chosen++; \
		chosen->run(); \
		return 0; \
	}

// An end is an RC QP with all that it needs.
struct end {
	struct ibv_context *context;
	struct ibv_pd *pd;
	struct ibv_comp_channel *channel;
	struct ibv_cq *cq;
	struct ibv_mr *mr;
	struct ibv_qp *qp;
	struct {
		uint64_t sent, received;
	} *data;
};

struct address {
	union ibv_gid gid;
	uint32_t qpn;
};

static inline struct ibv_context *open_device(void)
{
	struct ibv_device **list = CHECK(ibv_get_device_list(NULL));
	struct ibv_context *context = CHECK(ibv_open_device(CHECK(list[0])));
	ibv_free_device_list(list);
	return context;
}

static inline struct end new_end(void)
{
	struct end e = {.context = open_device()};
	e.data = mmap(NULL, sizeof *e.data, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
	e.pd = CHECK(ibv_alloc_pd(e.context));
	e.channel = CHECK(ibv_create_comp_channel(e.context));
	e.cq = CHECK(ibv_create_cq(e.context, 16, NULL, e.channel, 0));
	e.mr = CHECK(ibv_reg_mr(e.pd, e.data, sizeof *e.data, IBV_ACCESS_LOCAL_WRITE));
	struct ibv_qp_init_attr init = {.send_cq = e.cq, .recv_cq = e.cq, .cap = {4, 4, 1, 1}, .qp_type = IBV_QPT_RC, .sq_sig_all = 1};
	e.qp = CHECK(ibv_create_qp(e.pd, &init));
	return e;
}

static inline void destroy_end(struct end *e)
{
	CHECK(!ibv_destroy_qp(e->qp));
	CHECK(!ibv_dereg_mr(e->mr));
	CHECK(!ibv_destroy_cq(e->cq));
	CHECK(!ibv_destroy_comp_channel(e->channel));
	CHECK(!ibv_dealloc_pd(e->pd));
	CHECK(!ibv_close_device(e->context));
}

static inline struct address address_of(struct end *e)
{
	struct address a = {.qpn = e->qp->qp_num};
	CHECK(!ibv_query_gid(e->context, 1, 0, &a.gid));
	return a;
}

static inline void connect_to(struct end *e, struct address peer)
{
	struct ibv_qp_attr attr = {
		.qp_state = IBV_QPS_INIT, .port_num = 1, .path_mtu = IBV_MTU_1024, .dest_qp_num = peer.qpn,
		.min_rnr_timer = 1, .timeout = 18, .retry_cnt = 7, .rnr_retry = 7,
		.ah_attr = {.is_global = 1, .port_num = 1, .grh = {.dgid = peer.gid, .hop_limit = 1}},
	};
	CHECK(!ibv_modify_qp(e->qp, &attr, IBV_QP_STATE | IBV_QP_PKEY_INDEX | IBV_QP_PORT | IBV_QP_ACCESS_FLAGS));
	attr.qp_state = IBV_QPS_RTR;
	CHECK(!ibv_modify_qp(e->qp, &attr, IBV_QP_STATE | IBV_QP_AV | IBV_QP_PATH_MTU | IBV_QP_DEST_QPN | IBV_QP_RQ_PSN |
				     IBV_QP_MAX_DEST_RD_ATOMIC | IBV_QP_MIN_RNR_TIMER));
	attr.qp_state = IBV_QPS_RTS;
	CHECK(!ibv_modify_qp(e->qp, &attr, IBV_QP_STATE | IBV_QP_SQ_PSN | IBV_QP_TIMEOUT | IBV_QP_RETRY_CNT | IBV_QP_RNR_RETRY |
				     IBV_QP_MAX_QP_RD_ATOMIC));
}

// Returns an end that is connected to itself.
static inline struct end new_loop(void)
{
	struct end e = new_end();
	connect_to(&e, address_of(&e));
	return e;
}

static inline void tell(int fd)
{
	CHECK(write(fd, "", 1) == 1);
}

static inline void hear(int fd)
{
	CHECK(read(fd, &(char){0}, 1) == 1);
}

// Returns an end that is connected to that of the process at the other end of a socket.
static inline struct end meet(int socket)
{
	struct end e = new_end();
	struct address a = address_of(&e);
	CHECK(write(socket, &a, sizeof a) == sizeof a);
	CHECK(read(socket, &a, sizeof a) == sizeof a);
	connect_to(&e, a);
	tell(socket);
	hear(socket);
	return e;
}

// Forks, and gives each process its end of a socket pair.
static inline pid_t fork_with(int *socket)
{
	int ends[2];
	CHECK(!socketpair(AF_UNIX, SOCK_STREAM, 0, ends));
	pid_t child = fork();
	CHECK(child >= 0);
	*socket = ends[child == 0];
	close(ends[child != 0]);
	return child;
}

static inline void post_receive(struct end *e)
{
	struct ibv_sge sge = {(uintptr_t)&e->data->received, 8, e->mr->lkey};
	struct ibv_recv_wr wr = {.sg_list = &sge, .num_sge = 1}, *bad;
	CHECK(!ibv_post_recv(e->qp, &wr, &bad));
}

static inline void post_send(struct end *e)
{
	struct ibv_sge sge = {(uintptr_t)&e->data->sent, 8, e->mr->lkey};
	struct ibv_send_wr wr = {.sg_list = &sge, .num_sge = 1, .opcode = IBV_WR_SEND}, *bad;
	CHECK(!ibv_post_send(e->qp, &wr, &bad));
}

static inline enum ibv_wc_status next_status(struct end *e)
{
	struct ibv_wc wc;
	int n;
	while ((n = ibv_poll_cq(e->cq, 1, &wc)) == 0)
		sched_yield();
	CHECK(n == 1);
	return wc.status;
}

// Sends a number and receives the peer's, which has counted alike.
static inline void exchange(struct end *e)
{
	e->data->sent++;
	post_receive(e);
	post_send(e);
	CHECK(next_status(e) == IBV_WC_SUCCESS);
	CHECK(next_status(e) == IBV_WC_SUCCESS);
	CHECK(e->data->received == e->data->sent);
}

static inline void use_device(void)
{
	struct end e = new_loop();
	exchange(&e);
	destroy_end(&e);
}

static inline int status_of(pid_t child)
{
	int status;
	CHECK(TEMP_FAILURE_RETRY(waitpid(child, &status, 0)) == child);
	return status;
}

static inline pthread_t start_thread(void *(*run)(void *), void *argument)
{
	pthread_t thread;
	CHECK(!pthread_create(&thread, NULL, run, argument));
	return thread;
}

static inline void *join(pthread_t thread)
{
	void *result;
	CHECK(!pthread_join(thread, &result));
	return result;
}

// A thread for start_thread. It counts its rounds, and ends when busy is cleared.
static atomic_bool busy = true;
static atomic_uint rounds;

static inline void *keep_busy(void *unused)
{
	struct end e = new_loop();
	while (busy) {
		exchange(&e);
		rounds++;
	}
	return unused;
}

static inline void await_rounds(unsigned more)
{
	for (unsigned before = rounds; rounds - before < more;)
		sched_yield();
}

// Lists the open descriptors, and returns how many there are.
static inline int list_descriptors(int fds[1024])
{
	int count = 0;
	for (int fd = 0; fd < 1024; fd++)
		if (fcntl(fd, F_GETFD) >= 0)
			fds[count++] = fd;
	return count;
}
