// Scenarios of the verbs, each on a QP that is connected to itself. The argument chooses one.
#include <errno.h>
#include <fcntl.h>
#include <infiniband/verbs.h>
#include <poll.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "check.h"
#include "system_call.h"

static struct ibv_context *context;
static struct ibv_pd *pd;
static struct ibv_comp_channel *channel;
static struct ibv_cq *cq;
static struct ibv_qp *qp;
static struct ibv_qp_cap cap;
static struct ibv_mr *mr;
static uint64_t words[256];
// Go would refuse this as a pointer.
static void *const user = (void *)1;

static void set_up(int gid_index)
{
	struct ibv_device **devices = ibv_get_device_list(NULL);
	CHECK(devices && (context = ibv_open_device(devices[0])));
	ibv_free_device_list(devices);
	CHECK(pd = ibv_alloc_pd(context));
	CHECK(channel = ibv_create_comp_channel(context));
	CHECK(cq = ibv_create_cq(context, 256, user, channel, 0));
	CHECK(mr = ibv_reg_mr(pd, words, sizeof words, IBV_ACCESS_LOCAL_WRITE | IBV_ACCESS_REMOTE_WRITE));
	struct ibv_qp_init_attr_ex init = {
		.qp_context = user, .send_cq = cq, .recv_cq = cq, .cap = {8, 8, 1, 1, 8}, .qp_type = IBV_QPT_RC, .pd = pd,
		.comp_mask = IBV_QP_INIT_ATTR_PD | IBV_QP_INIT_ATTR_SEND_OPS_FLAGS, .send_ops_flags = IBV_QP_EX_WITH_RDMA_WRITE,
	};
	CHECK(qp = ibv_create_qp_ex(context, &init));
	cap = init.cap;

	struct ibv_qp_attr attr = {
		.qp_state = IBV_QPS_INIT, .port_num = 1, .qp_access_flags = IBV_ACCESS_REMOTE_WRITE, .path_mtu = IBV_MTU_1024,
		.dest_qp_num = qp->qp_num, .rq_psn = -1, .sq_psn = -1, .timeout = 18, .retry_cnt = 7,
		.ah_attr = {.is_global = 1, .port_num = 1, .grh = {.sgid_index = gid_index, .flow_label = -1, .hop_limit = 1}},
	};
	CHECK(ibv_query_gid(context, 1, gid_index, &attr.ah_attr.grh.dgid) == 0);
	CHECK(ibv_modify_qp(qp, &attr, IBV_QP_STATE | IBV_QP_PKEY_INDEX | IBV_QP_PORT | IBV_QP_ACCESS_FLAGS) == 0);
	attr.qp_state = IBV_QPS_RTR;
	CHECK(ibv_modify_qp(qp, &attr, IBV_QP_STATE | IBV_QP_AV | IBV_QP_PATH_MTU | IBV_QP_DEST_QPN | IBV_QP_RQ_PSN |
			    IBV_QP_MAX_DEST_RD_ATOMIC | IBV_QP_MIN_RNR_TIMER) == 0);
	attr.qp_state = IBV_QPS_RTS;
	CHECK(ibv_modify_qp(qp, &attr, IBV_QP_STATE | IBV_QP_SQ_PSN | IBV_QP_TIMEOUT | IBV_QP_RETRY_CNT | IBV_QP_RNR_RETRY |
			    IBV_QP_MAX_QP_RD_ATOMIC) == 0);
}

// add_writes adds requests with the IDs first to last, which each write their ID to that word.
static void add_writes(uint64_t first, uint64_t last)
{
	struct ibv_qp_ex *ex = ibv_qp_to_qp_ex(qp);
	for (uint64_t id = first; id <= last; id++) {
		ex->wr_id = id;
		ex->wr_flags = IBV_SEND_SIGNALED;
		ibv_wr_rdma_write(ex, mr->rkey, (uintptr_t)&words[id]);
		ibv_wr_set_inline_data(ex, &id, sizeof id);
	}
}

static int post_writes(uint64_t first, uint64_t last)
{
	ibv_wr_start(ibv_qp_to_qp_ex(qp));
	add_writes(first, last);
	return ibv_wr_complete(ibv_qp_to_qp_ex(qp));
}

static void expect_writes(uint64_t first, uint64_t last)
{
	for (uint64_t id = first; id <= last; id++) {
		struct ibv_wc wc;
		int polled;
		while ((polled = ibv_poll_cq(cq, 1, &wc)) == 0)
			sched_yield();
		CHECK(polled == 1 && wc.status == IBV_WC_SUCCESS && wc.wr_id == id && words[id] == id);
	}
}

static int readable(int fd, int milliseconds)
{
	return poll(&(struct pollfd){.fd = fd, .events = POLLIN}, 1, milliseconds) == 1;
}

static void batch_is_all_or_nothing(void)
{
	struct ibv_qp_ex *ex = ibv_qp_to_qp_ex(qp);
	ibv_wr_start(ex);
	add_writes(1, 2);
	ibv_wr_abort(ex);

	ibv_wr_start(ex);
	add_writes(3, 4);
	ibv_wr_set_inline_data(ex, words, cap.max_inline_data + 1);
	CHECK(ibv_wr_complete(ex) == EINVAL);

	CHECK(post_writes(5, 5 + cap.max_send_wr) == ENOMEM);

	CHECK(post_writes(200, 200) == 0);
	expect_writes(200, 200);
	for (int i = 0; i < 200; i++)
		CHECK(words[i] == 0);
}

static void batch_outlasts_a_full_queue(void)
{
	uint64_t depth = cap.max_send_wr;
	CHECK(post_writes(1, depth - 1) == 0);
	CHECK(post_writes(depth, depth + 3) == 0);
	CHECK(post_writes(200, 203) == ENOMEM);
	expect_writes(1, depth + 3);
	CHECK(post_writes(100, 100) == 0);
	expect_writes(100, 100);
	CHECK(words[200] == 0);
}

static void bad_request_is_named(void)
{
	uint64_t id = 1;
	struct ibv_sge sges[64] = {{.addr = (uintptr_t)&id, .length = sizeof id}};
	struct ibv_send_wr second = {.sg_list = sges, .num_sge = 64, .opcode = IBV_WR_SEND}, *bad = user;
	struct ibv_send_wr first = {
		.wr_id = id, .next = &second, .sg_list = sges, .num_sge = 1, .opcode = IBV_WR_RDMA_WRITE,
		.send_flags = IBV_SEND_SIGNALED | IBV_SEND_INLINE, .wr.rdma = {(uintptr_t)&words[id], mr->rkey},
	};
	CHECK(ibv_post_send(qp, &first, &bad) == EINVAL && bad == &second);
	expect_writes(id, id);

	// Programs fill a queue with a list that is a circle.
	struct ibv_recv_wr circle = {.next = &circle}, *bad_recv;
	CHECK(ibv_post_recv(qp, &circle, &bad_recv) == ENOMEM && bad_recv == &circle);
}

#define ABSENT(call) do { errno = 0; CHECK((call) == NULL && errno == EOPNOTSUPP); } while (0)

static void absent_is_refused(void)
{
	ABSENT(ibv_create_qp(pd, &(struct ibv_qp_init_attr){.send_cq = cq, .recv_cq = cq, .qp_type = IBV_QPT_RAW_PACKET}));
	ABSENT(ibv_create_qp_ex(context, &(struct ibv_qp_init_attr_ex){
		.send_cq = cq, .recv_cq = cq, .qp_type = IBV_QPT_UD, .pd = pd, .send_ops_flags = IBV_QP_EX_WITH_TSO,
		.comp_mask = IBV_QP_INIT_ATTR_PD | IBV_QP_INIT_ATTR_SEND_OPS_FLAGS}));
	ABSENT(ibv_create_cq_ex(context, &(struct ibv_cq_init_attr_ex){.cqe = 1, .wc_flags = IBV_WC_EX_WITH_CVLAN}));
	ABSENT(ibv_create_srq_ex(context, &(struct ibv_srq_init_attr_ex){
		.comp_mask = IBV_SRQ_INIT_ATTR_TYPE | IBV_SRQ_INIT_ATTR_PD, .srq_type = IBV_SRQT_TM, .pd = pd}));
	ABSENT(ibv_reg_mr(pd, words, sizeof words, IBV_ACCESS_ON_DEMAND));
	ABSENT(ibv_alloc_dm(context, &(struct ibv_alloc_dm_attr){.length = 8}));
	ABSENT(ibv_create_wq(context, &(struct ibv_wq_init_attr){0}));
	ABSENT(ibv_create_flow(qp, &(struct ibv_flow_attr){0}));
	ABSENT(ibv_import_device(context->cmd_fd));
	CHECK(ibv_query_ece(qp, &(struct ibv_ece){0}) == EOPNOTSUPP);
	CHECK(ibv_modify_cq(cq, &(struct ibv_modify_cq_attr){0}) == EOPNOTSUPP);
	CHECK(ibv_modify_qp(qp, &(struct ibv_qp_attr){.rate_limit = 1}, IBV_QP_RATE_LIMIT) == EOPNOTSUPP);
}

static void busy_objects(void)
{
	CHECK(ibv_dealloc_pd(pd) == EBUSY);
	CHECK(ibv_destroy_cq(cq) == EBUSY);
	CHECK(ibv_destroy_comp_channel(channel) == EBUSY);
	CHECK(post_writes(1, 1) == 0);
	expect_writes(1, 1);
	CHECK(ibv_destroy_qp(qp) == 0 && ibv_destroy_cq(cq) == 0 && ibv_destroy_comp_channel(channel) == 0);
	CHECK(ibv_dealloc_pd(pd) == EBUSY);
	CHECK(ibv_dereg_mr(mr) == 0 && ibv_dealloc_pd(pd) == 0 && ibv_close_device(context) == 0);
}

static int destroyed[2];

static void *destroy_cq(void *unused)
{
	CHECK(ibv_destroy_cq(cq) == 0);
	close(destroyed[1]);
	return unused;
}

static void destroy_waits_for_acks(void)
{
	struct ibv_cq *notified;
	void *its_user;
	pthread_t thread;
	CHECK(ibv_req_notify_cq(cq, 0) == 0 && post_writes(1, 1) == 0);
	CHECK(ibv_get_cq_event(channel, &notified, &its_user) == 0 && notified == cq && its_user == user);
	CHECK(ibv_destroy_qp(qp) == 0 && pipe(destroyed) == 0);
	CHECK(pthread_create(&thread, NULL, destroy_cq, NULL) == 0);
	CHECK(!readable(destroyed[0], 100));
	ibv_ack_cq_events(cq, 1);
	CHECK(pthread_join(thread, NULL) == 0);
}

static void break_access(void)
{
	struct ibv_qp_ex *ex = ibv_qp_to_qp_ex(qp);
	ibv_wr_start(ex);
	ibv_wr_rdma_write(ex, mr->rkey ^ 1, (uintptr_t)words);
	ibv_wr_set_inline_data(ex, words, 8);
	CHECK(ibv_wr_complete(ex) == 0);
}

static void events_go_with_their_object(void)
{
	CHECK(ibv_req_notify_cq(cq, 0) == 0);
	break_access();
	CHECK(readable(channel->fd, -1) && readable(context->async_fd, -1));
	CHECK(ibv_destroy_qp(qp) == 0 && ibv_destroy_cq(cq) == 0);
	CHECK(!readable(channel->fd, 0) && !readable(context->async_fd, 0));
	struct ibv_async_event event;
	CHECK(fcntl(context->async_fd, F_SETFL, O_NONBLOCK) == 0);
	CHECK(ibv_get_async_event(context, &event) == -1 && errno == EAGAIN);
}

static void any_user_pointer(void)
{
	struct ibv_qp_attr attr;
	struct ibv_qp_init_attr init;
	CHECK(ibv_query_qp(qp, &attr, IBV_QP_STATE, &init) == 0 && init.qp_context == user);
	break_access();
	struct ibv_async_event event;
	CHECK(ibv_get_async_event(context, &event) == 0 && event.event_type == IBV_EVENT_QP_ACCESS_ERR);
	CHECK(event.element.qp == qp && qp->qp_context == user);
	ibv_ack_async_event(&event);
	CHECK(ibv_destroy_qp(qp) == 0);
}

static void gid_indexes(void)
{
	for (int index = 0; index <= 3; index++) {
		set_up(index);
		struct ibv_qp_attr attr;
		struct ibv_qp_init_attr init;
		CHECK(ibv_query_qp(qp, &attr, IBV_QP_AV, &init) == 0 && attr.ah_attr.grh.sgid_index == index);
		CHECK(post_writes(index + 1, index + 1) == 0);
		expect_writes(index + 1, index + 1);
	}
	CHECK(ibv_query_gid(context, 1, 4, &(union ibv_gid){0}) == -1);
}

// Go's heap is anonymous memory that grows in aligned steps of 4 MiB.
static void find_go_heap(uintptr_t *start, uintptr_t *end)
{
	char line[512];
	FILE *maps = fopen("/proc/self/maps", "r");
	do {
		CHECK(maps && fgets(line, sizeof line, maps) && sscanf(line, "%lx-%lx", start, end) == 2);
	} while (!strstr(line, "rw-p") || strchr(line, '/') || (*start | *end) % (4 << 20) != 0);
	fclose(maps);
}

// The engine runs on the program's stack too, so what that leaves uninitialised can point into Go's heap.
static void uninitialised_pointers(void)
{
	uintptr_t start, end;
	find_go_heap(&start, &end);
	for (int i = 0; i < 200000; i++) {
		void *stale = (void *)(start + random() % (end - start));
		struct ibv_qp_attr attr;
		struct ibv_qp_init_attr init = {stale, stale, stale, stale};
		CHECK(ibv_query_qp(qp, &attr, IBV_QP_STATE, &init) == 0 && init.send_cq == cq && init.srq == NULL);
		CHECK(ibv_dealloc_pd(pd) == EBUSY); // which makes garbage to collect
		if (i % 16 == 0) {
			struct ibv_send_wr empty = {.sg_list = stale, .opcode = IBV_WR_RDMA_WRITE, .send_flags = IBV_SEND_SIGNALED};
			CHECK(ibv_post_send(qp, &empty, stale) == 0);
			expect_writes(0, 0);
		}
	}
}

static void take_event(void)
{
	struct ibv_cq *notified;
	void *its_user;
	CHECK(ibv_get_cq_event(channel, &notified, &its_user) == 0 && notified == cq);
	ibv_ack_cq_events(cq, 1);
}

static void arming_outlasts_an_earlier_event(void)
{
	for (int i = 0; i < 100; i++) {
		set_up(0);
		CHECK(ibv_req_notify_cq(cq, 0) == 0 && post_writes(1, 1) == 0);
		expect_writes(1, 1);
		CHECK(ibv_req_notify_cq(cq, 0) == 0);
		take_event();
		CHECK(post_writes(2, 2) == 0);
		take_event();
		CHECK(ibv_close_device(context) == 0);
	}
}

static void *wait_for_a_completion(void *thread_id)
{
	__atomic_store_n((long *)thread_id, syscall(SYS_gettid), __ATOMIC_RELEASE);
	take_event();
	return NULL;
}

static void *wait_for_an_async_event(void *thread_id)
{
	__atomic_store_n((long *)thread_id, syscall(SYS_gettid), __ATOMIC_RELEASE);
	CHECK(ibv_get_async_event(context, &(struct ibv_async_event){0}) == 0);
	return NULL;
}

static void closed_under_waiters(void)
{
	pthread_t threads[2];
	long ids[2] = {0};
	CHECK(pthread_create(&threads[0], NULL, wait_for_a_completion, &ids[0]) == 0);
	CHECK(pthread_create(&threads[1], NULL, wait_for_an_async_event, &ids[1]) == 0);
	for (int i = 0; i < 2; i++)
		await_system_call(&ids[i], SYS_recvfrom);
	CHECK(ibv_destroy_qp(qp) == 0 && ibv_destroy_cq(cq) == 0 && ibv_destroy_comp_channel(channel) == 0);
	CHECK(ibv_close_device(context) == 0);
	for (int i = 0; i < 2; i++) {
		void *result;
		await_system_call(&ids[i], SYS_futex);
		CHECK(pthread_cancel(threads[i]) == 0 && pthread_join(threads[i], &result) == 0 && result == PTHREAD_CANCELED);
	}
}

static void attached_qp_is_busy(void)
{
	union ibv_gid group = {.raw = {[10] = 0xff, 0xff, 239, 77, 1, 2}};
	struct ibv_qp *member = ibv_create_qp(pd, &(struct ibv_qp_init_attr){.send_cq = cq, .recv_cq = cq, .qp_type = IBV_QPT_UD});
	CHECK(member && ibv_attach_mcast(member, &group, 0) == 0 && ibv_attach_mcast(member, &group, 0) == 0);
	CHECK(ibv_destroy_qp(member) == EBUSY);
	CHECK(ibv_detach_mcast(member, &group, 0) == 0 && ibv_destroy_qp(member) == 0);
}

int main(int argc, char **argv)
{
	static const struct {
		const char *name;
		void (*run)(void);
	} scenarios[] = {
		{"batch-is-all-or-nothing", batch_is_all_or_nothing},
		{"batch-outlasts-a-full-queue", batch_outlasts_a_full_queue},
		{"bad-request-is-named", bad_request_is_named},
		{"absent-is-refused", absent_is_refused},
		{"busy-objects", busy_objects},
		{"destroy-waits-for-acks", destroy_waits_for_acks},
		{"events-go-with-their-object", events_go_with_their_object},
		{"any-user-pointer", any_user_pointer},
		{"gid-indexes", gid_indexes},
		{"uninitialised-pointers", uninitialised_pointers},
		{"arming-outlasts-an-earlier-event", arming_outlasts_an_earlier_event},
		{"closed-under-waiters", closed_under_waiters},
		{"attached-qp-is-busy", attached_qp_is_busy},
	};
	for (size_t i = 0; argc == 2 && i < sizeof scenarios / sizeof *scenarios; i++) {
		if (strcmp(argv[1], scenarios[i].name) == 0) {
			set_up(0);
			scenarios[i].run();
			puts("ok");
			return 0;
		}
	}
	return 2;
}
