// The names and the rates that libibverbs has for its constants. Programs print the
// names, and scripts search for them, so they are the same here.
#include <infiniband/verbs.h>

#define LENGTH(array) (sizeof(array) / sizeof *(array))
#define NAME(names, value) ((size_t)(value) < LENGTH(names) && names[value] ? names[value] : "unknown")

const char *ibv_node_type_str(enum ibv_node_type type)
{
	static const char *const names[] = {
		NULL, "InfiniBand channel adapter", "InfiniBand switch", "InfiniBand router", "iWARP NIC", "usNIC",
		"usNIC UDP", "unspecified",
	};
	return NAME(names, type);
}

const char *ibv_port_state_str(enum ibv_port_state state)
{
	static const char *const names[] = {"no state change (NOP)", "down", "init", "armed", "active", "active defer"};
	return NAME(names, state);
}

const char *ibv_event_type_str(enum ibv_event_type type)
{
	static const char *const names[] = {
		"CQ error", "local work queue catastrophic error", "invalid request local work queue error",
		"local access violation work queue error", "communication established", "send queue drained",
		"path migrated", "path migration request error", "local catastrophic error", "port active", "port error",
		"LID change", "P_Key change", "SM change", "SRQ catastrophic error", "SRQ limit reached",
		"last WQE reached", "client reregistration", "GID table change", "WQ fatal",
	};
	return NAME(names, type);
}

const char *ibv_wc_status_str(enum ibv_wc_status status)
{
	static const char *const names[] = {
		"success", "local length error", "local QP operation error", "local EE context operation error",
		"local protection error", "Work Request Flushed Error", "memory management operation error",
		"bad response error", "local access error", "remote invalid request error", "remote access error",
		"remote operation error", "transport retry counter exceeded", "RNR retry counter exceeded",
		"local RDD violation error", "remote invalid RD request", "aborted error", "invalid EE context number",
		"invalid EE context state", "fatal error", "response timeout error", "general error", "TM error",
		"TM software rendezvous",
	};
	return NAME(names, status);
}

const char *ibv_wr_opcode_str(enum ibv_wr_opcode opcode)
{
	static const char *const names[] = {
		"rdma-write", "rdma-write-with-imm", "send", "send-with-imm", "rdma-read", "atomic-cmp-and-swp",
		"atomic-fetch-and-add", "local-inv", "bind-mw", "send-with-inv", "tso", "driver1", NULL, NULL, "flush",
		"atomic-write",
	};
	return NAME(names, opcode);
}

// By enum ibv_rate: Mb/s, and the multiple of 2.5 Gb/s. 0 is for none.
enum unit { MBPS, MULTIPLE };
static const int rates[][2] = {
	{0, 0}, {0, 0}, {2500, 1}, {10000, 4}, {30000, 12}, {5000, 2}, {20000, 8}, {40000, 16}, {60000, 24}, {80000, 32},
	{120000, 48}, {14062, 0}, {56250, 0}, {112500, 0}, {168750, 0}, {25781, 0}, {103125, 0}, {206250, 0}, {309375, 0},
	{28125, 11}, {53125, 20}, {425000, 160}, {637500, 240}, {850000, 320}, {1275000, 480},
};

static int from_rate(size_t rate, enum unit unit)
{
	return rate < LENGTH(rates) && rates[rate][unit] ? rates[rate][unit] : -1;
}

static enum ibv_rate to_rate(int value, enum unit unit)
{
	for (size_t rate = 0; rate < LENGTH(rates); rate++)
		if (rates[rate][unit] == value)
			return rate;
	return IBV_RATE_MAX;
}

int ibv_rate_to_mbps(enum ibv_rate rate)
{
	return from_rate(rate, MBPS);
}

int ibv_rate_to_mult(enum ibv_rate rate)
{
	return from_rate(rate, MULTIPLE);
}

enum ibv_rate mbps_to_ibv_rate(int mbps)
{
	return to_rate(mbps, MBPS);
}

enum ibv_rate mult_to_ibv_rate(int multiple)
{
	return to_rate(multiple, MULTIPLE);
}
