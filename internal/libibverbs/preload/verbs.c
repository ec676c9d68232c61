// The symbols and the context of libibverbs. Each call goes to the engine.
#include <endian.h>
#include <stdlib.h>

#include "private.h"
#include "verbs.h"

// The header has macros of these names.
#undef ibv_query_port

#define SPREAD(...) __VA_ARGS__
#define CALL(...) ENGINE(__VA_ARGS__)

#define DEFINE_SYMBOL(failure, result, name, parameters, arguments) \
	result ibv_##name parameters { return failure(CALL(verbena_##name, SPREAD arguments)); }
EXPORTED_VERBS(DEFINE_SYMBOL)

#define DEFINE_FIELD(failure, result, name, parameters, arguments) \
	static result name parameters { return failure(CALL(verbena_##name, SPREAD arguments)); }
CONTEXT_VERBS(DEFINE_FIELD)
EXTENDED_VERBS(DEFINE_FIELD)

// Programs whose posts never fail get away with any value for bad, so Go must not see it.
#define DEFINE_POST(failure, result, name, parameters, arguments) \
	static result name parameters \
	{ \
		__typeof__(wr) refused = wr; \
		result error = failure(CALL(verbena_##name, SPREAD arguments)); \
		if (error && bad) \
			*bad = refused; \
		return error; \
	}
POSTING_VERBS(DEFINE_POST)

struct verbena_device verbena_the_device;

struct ibv_device **ibv_get_device_list(int *count)
{
	if (count)
		*count = 0;
	struct ibv_device *device = or_null(ENGINE(verbena_find_device));
	struct ibv_device **list = device ? calloc(2, sizeof *list) : NULL;
	if (!list)
		return NULL;
	list[0] = device;
	if (count)
		*count = 1;
	return list;
}

void ibv_free_device_list(struct ibv_device **list)
{
	free(list);
}

const char *ibv_get_device_name(struct ibv_device *device)
{
	return device->name;
}

__be64 ibv_get_device_guid(struct ibv_device *device)
{
	return htobe64(((struct verbena_device *)device)->guid);
}

static int query_device_ex(struct ibv_context *c, const struct ibv_query_device_ex_input *input,
			   struct ibv_device_attr_ex *attr, size_t size)
{
	if (input && input->comp_mask)
		return or_errno(-EINVAL);
	return or_errno(ENGINE(verbena_query_device, c, attr, size));
}

int ibv_query_device(struct ibv_context *c, struct ibv_device_attr *attr)
{
	return query_device_ex(c, NULL, (struct ibv_device_attr_ex *)attr, sizeof *attr);
}

// Programs that call this symbol, and not the header's inline function, have a struct
// that ends before port_cap_flags2.
int ibv_query_port(struct ibv_context *c, uint8_t port, struct _compat_ibv_port_attr *attr)
{
	return query_port(c, port, (struct ibv_port_attr *)attr, offsetof(struct ibv_port_attr, port_cap_flags2));
}

struct ibv_context *ibv_open_device(struct ibv_device *device)
{
	if (device != &verbena_the_device.ibv)
		return or_null(-ENODEV);
	struct verbs_context *extended = or_null(ENGINE(verbena_open_device));
	if (!extended)
		return NULL;
	struct ibv_context *c = &extended->context;
#define SET_OP(failure, result, name, parameters, arguments) c->ops.name = name;
	CONTEXT_VERBS(SET_OP)
	POSTING_VERBS(SET_OP)
#define SET_EXTENDED(failure, result, name, parameters, arguments) extended->name = name;
	EXTENDED_VERBS(SET_EXTENDED)
	c->ops.poll_cq = poll_cq;
	c->ops._compat_query_device = ibv_query_device;
	c->ops._compat_query_port = ibv_query_port;
	c->abi_compat = __VERBS_ABI_IS_EXTENDED;
	extended->sz = sizeof *extended;
	extended->query_device_ex = query_device_ex;
	extended->create_cq_ex = create_cq_ex;
	extended->create_qp_ex = create_qp_ex;
	return c;
}

int _ibv_query_gid_ex(struct ibv_context *c, uint32_t port, uint32_t index, struct ibv_gid_entry *entry,
		      uint32_t flags, size_t size)
{
	if (flags || size < sizeof *entry)
		return or_errno(-EINVAL);
	memset(entry, 0, size);
	return or_errno(ENGINE(verbena_query_gid_entry, c, port, index, entry));
}

ssize_t _ibv_query_gid_table(struct ibv_context *c, struct ibv_gid_entry *entries, size_t most, uint32_t flags, size_t size)
{
	if (flags || size < sizeof *entries)
		return -EINVAL;
	return ENGINE(verbena_query_gid_table, c, entries, most, size);
}

int ibv_get_async_event(struct ibv_context *c, struct ibv_async_event *event)
{
	for (;;) {
		long result = ENGINE(verbena_take_async_event, c, event);
		if (result != -EAGAIN)
			return or_minus_one(result);
		result = wait_for_event(c->async_fd);
		if (result < 0)
			return or_minus_one(result);
	}
}

void ibv_ack_async_event(struct ibv_async_event *event)
{
	ENGINE(verbena_ack_async_event, event);
}

struct ibv_ah *ibv_create_ah_from_wc(struct ibv_pd *pd, struct ibv_wc *wc, struct ibv_grh *grh, uint8_t port)
{
	struct ibv_ah_attr attr;
	if (ibv_init_ah_from_wc(pd->context, port, wc, grh, &attr) != 0)
		return NULL;
	return ibv_create_ah(pd, &attr);
}

int ibv_attach_mcast(struct ibv_qp *qp, const union ibv_gid *gid, uint16_t lid)
{
	return or_errno(ENGINE(verbena_attach_mcast, qp, (union ibv_gid *)gid, lid));
}

int ibv_detach_mcast(struct ibv_qp *qp, const union ibv_gid *gid, uint16_t lid)
{
	return or_errno(ENGINE(verbena_detach_mcast, qp, (union ibv_gid *)gid, lid));
}

IN_EACH_RELEASE("ibv_query_gid_type", ibv_query_gid_type)
