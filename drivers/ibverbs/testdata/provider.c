// A provider with the habits of real ones, under shim.c. The argument names a
// scenario, which prints what came of it.

#include "../shim.c"

#include <stdio.h>
#include <string.h>

static struct verbs_context device = {.sz = sizeof(device), .context.abi_compat = __VERBS_ABI_IS_EXTENDED};
static struct ibv_pd pd = {.context = &device.context};
static struct ibv_qp qp = {.context = &device.context};
static struct ibv_srq srq = {.context = &device.context};

// What the provider answers.
static int code, code_errno;
static uint32_t speed_ex;

// As irdma does, this takes the region for the start of a struct of its own.
static int bind_mw(struct ibv_qp *qp, struct ibv_mw *mw, struct ibv_mw_bind *bind)
{
	struct {
		struct ibv_mr mr;
		int type, access, flags;
	} *region = (void *)bind->bind_info.mr;

	return region->mr.lkey || region->type || region->flags ? EINVAL : 0;
}

static int refuse(void)
{
	if (code_errno)
		errno = code_errno;
	return code;
}

static int post_send(struct ibv_qp *qp, struct ibv_send_wr *wr, struct ibv_send_wr **bad)
{
	*bad = wr->next;
	return refuse();
}

static int post_recv(struct ibv_qp *qp, struct ibv_recv_wr *wr, struct ibv_recv_wr **bad)
{
	*bad = wr->next;
	return refuse();
}

static int post_srq_recv(struct ibv_srq *srq, struct ibv_recv_wr *wr, struct ibv_recv_wr **bad)
{
	return post_recv(NULL, wr, bad);
}

// This is the library's part: it fills in as much as the caller has room for.
static int query_port(struct ibv_context *context, uint8_t port, struct ibv_port_attr *attr, size_t size)
{
	memset(attr, 0, size);
	attr->active_speed = 128;
	if (size >= 56)
		memcpy((char *)attr + 52, &speed_ex, sizeof(speed_ex));
	return 0;
}

static void print(vb_posted posted)
{
	printf("%d accepted, errno %d\n", posted.accepted, posted.error);
	errno = EBADF; // left over for the next call
}

int main(int argc, char **argv)
{
	device.query_port = query_port;
	device.context.ops = (struct ibv_context_ops){.bind_mw = bind_mw, .post_send = post_send, .post_recv = post_recv, .post_srq_recv = post_srq_recv};

	if (!strcmp(argv[1], "unbind")) {
		struct ibv_mw mw = {.context = &device.context, .pd = &pd, .type = IBV_MW_TYPE_1};
		print(vb_post_send(&qp, &(struct ibv_send_wr){.opcode = IBV_WR_BIND_MW, .bind_mw.mw = &mw}, 1));
	} else if (!strcmp(argv[1], "refuse")) { // CODE ERRNO
		code = atoi(argv[2]);
		code_errno = atoi(argv[3]);
		print(vb_post_send(&qp, (struct ibv_send_wr[2]){0}, 2));
		print(vb_post_recv(&qp, NULL, (struct ibv_recv_wr[2]){0}, 2));
		print(vb_post_recv(NULL, &srq, (struct ibv_recv_wr[2]){0}, 2));
	} else if (!strcmp(argv[1], "speed")) { // EXTENDED
		struct ibv_port_attr attr;
		uint32_t speed;

		speed_ex = atoi(argv[2]);
		if (!vb_query_port(&device.context, 1, &attr, &speed))
			printf("%u\n", speed);
	}
	return 0;
}
