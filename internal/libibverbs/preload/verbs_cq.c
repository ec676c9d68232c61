// Polls, plain and extended, and completion events.
#include <sched.h>

#include "verbs.h"

int ibv_get_cq_event(struct ibv_comp_channel *channel, struct ibv_cq **cq, void **user)
{
	long result;
	while ((result = ENGINE(verbena_take_cq_event, channel)) == -EAGAIN) {
		result = wait_for_event(channel->fd);
		if (result < 0)
			break;
	}
	if (result < 0)
		return or_minus_one(result);
	*cq = (struct ibv_cq *)result;
	*user = (*cq)->cq_context;
	return 0;
}

void ibv_ack_cq_events(struct ibv_cq *cq, unsigned count)
{
	ENGINE(verbena_ack_cq_events, cq, count);
}

// An adapter works while programs spin, but here the peer's process has to run. So a thread
// that polls in vain offers its processor every few microseconds. Otherwise, with more
// processes than processors, each message would wait for the end of a time slice.
static long paced(long polled)
{
	enum { EMPTY_POLLS_PER_YIELD = 32 };
	static __thread unsigned empty __attribute__((tls_model("initial-exec")));

	empty = polled == 0 ? empty + 1 : 0;
	if (empty == EMPTY_POLLS_PER_YIELD) {
		empty = 0;
		sched_yield();
	}
	return polled;
}

int poll_cq(struct ibv_cq *cq, int most, struct ibv_wc *wcs)
{
	return paced(ENGINE(verbena_poll_cq, cq, most, wcs));
}

static struct ibv_wc *current(struct ibv_cq_ex *cq)
{
	return &((struct verbena_cq *)cq)->current;
}

static int next_poll(struct ibv_cq_ex *cq)
{
	long polled = paced(ENGINE(verbena_poll_next, (struct verbena_cq *)cq));
	if (polled <= 0)
		return polled == 0 ? ENOENT : -polled;
	cq->wr_id = current(cq)->wr_id;
	cq->status = current(cq)->status;
	return 0;
}

// A poll that has started holds the CQ's mutex until it ends.
static int start_poll(struct ibv_cq_ex *cq, struct ibv_poll_cq_attr *attr)
{
	if (attr && attr->comp_mask)
		return EINVAL;
	pthread_mutex_lock(&cq->mutex);
	int error = next_poll(cq);
	if (error)
		pthread_mutex_unlock(&cq->mutex);
	return error;
}

static void end_poll(struct ibv_cq_ex *cq)
{
	pthread_mutex_unlock(&cq->mutex);
}

#define FIELDS(X) \
	X(enum ibv_wc_opcode, opcode) X(uint32_t, vendor_err) X(uint32_t, byte_len) X(__be32, imm_data) X(uint32_t, qp_num) \
	X(uint32_t, src_qp) X(unsigned, wc_flags) X(uint32_t, slid) X(uint8_t, sl) X(uint8_t, dlid_path_bits)

#define DEFINE_READER(type, field) static type read_##field(struct ibv_cq_ex *cq) { return current(cq)->field; }
FIELDS(DEFINE_READER)

static uint64_t read_time(struct ibv_cq_ex *cq)
{
	return ((struct verbena_cq *)cq)->time;
}

struct ibv_cq_ex *create_cq_ex(struct ibv_context *c, struct ibv_cq_init_attr_ex *attr)
{
	struct ibv_cq_ex *cq = or_null(ENGINE(verbena_create_cq, c, attr));
	if (!cq)
		return NULL;
	cq->cq_context = attr->cq_context;
	cq->start_poll = start_poll;
	cq->next_poll = next_poll;
	cq->end_poll = end_poll;
#define SET_READER(type, field) cq->read_##field = read_##field;
	FIELDS(SET_READER)
	cq->read_completion_ts = read_time;
	cq->read_completion_wallclock_ns = read_time;
	return cq;
}

struct ibv_cq *ibv_create_cq(struct ibv_context *c, int depth, void *user, struct ibv_comp_channel *channel, int vector)
{
	struct ibv_cq_init_attr_ex attr = {.cqe = depth, .cq_context = user, .channel = channel, .comp_vector = vector};
	return ibv_cq_ex_to_cq(create_cq_ex(c, &attr));
}
