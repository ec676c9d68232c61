// The symbols of libibverbs that have nothing to do here. This file does not include
// the header, so that one function can stand for many.
#include <errno.h>
#include <stdbool.h>
#include <stddef.h>

#include "private.h"

static int with_errno(void)
{
	errno = EOPNOTSUPP;
	return EOPNOTSUPP;
}

static long with_minus_one(void)
{
	with_errno();
	return -1;
}

static void *with_null(void)
{
	with_errno();
	return NULL;
}

static int with_zero(void)
{
	return 0;
}

#define ALIAS(name, function) extern __typeof__(function) name __attribute__((alias(#function)));

// What is not offered.
#define ERRNO(name) ALIAS(name, with_errno)
ERRNO(ibv_query_ece) ERRNO(ibv_set_ece) ERRNO(ibv_dealloc_dmah) ERRNO(ibv_query_port_speed) ERRNO(ibv_destroy_comp_cntr)
ERRNO(ibv_inc_comp_cntr) ERRNO(ibv_inc_err_comp_cntr) ERRNO(ibv_qp_attach_comp_cntr) ERRNO(ibv_read_comp_cntr)
ERRNO(ibv_read_err_comp_cntr) ERRNO(ibv_set_comp_cntr) ERRNO(ibv_set_err_comp_cntr) ERRNO(_ibv_query_comp_cntr_caps)
#define MINUS_ONE(name) ALIAS(name, with_minus_one)
MINUS_ONE(ibv_get_device_index) MINUS_ONE(ibv_resolve_eth_l2_from_gid) MINUS_ONE(ibv_dm_export_dmabuf_fd)
MINUS_ONE(ibv_export_buf_dmabuf_fd)
#define NO_OBJECT(name) ALIAS(name, with_null)
NO_OBJECT(ibv_import_device) NO_OBJECT(ibv_import_pd) NO_OBJECT(ibv_import_mr) NO_OBJECT(ibv_import_dm)
NO_OBJECT(ibv_alloc_dmah) NO_OBJECT(ibv_create_comp_cntr)

// These free what cannot have been made, or prepare for a fork, which needs nothing.
// ibv_query_qp_data_in_order promises no order by its 0.
#define ZERO(name) ALIAS(name, with_zero)
ZERO(ibv_unimport_pd) ZERO(ibv_unimport_mr) ZERO(ibv_unimport_dm) ZERO(ibv_fork_init)
ZERO(ibv_dontfork_range) ZERO(ibv_dofork_range) ZERO(ibv_query_qp_data_in_order)

int ibv_is_fork_initialized(void)
{
	return 2; // IBV_FORK_UNNEEDED
}

// A program may link a provider, such as libmlx5, for its direct verbs. That registers
// itself, and is never given a device.
IN_EACH_RELEASE("verbs_register_driver_" RELEASE, with_zero)

// So it calls none of these, but it binds them as it loads.
__attribute__((used)) static bool flag;
IN_EACH_RELEASE("verbs_allow_disassociate_destroy", flag)
#define PRIVATE(name) IN_EACH_RELEASE(#name, with_errno)
PRIVATE(__ioctl_final_num_attrs) PRIVATE(__verbs_log) PRIVATE(_verbs_init_and_alloc_context) PRIVATE(execute_ioctl)
PRIVATE(ibv_dmabuf_heap_alloc) PRIVATE(ibv_dmabuf_heap_cc_shared_init) PRIVATE(ibv_dmabuf_heap_destroy)
PRIVATE(ibv_dmabuf_heap_free) PRIVATE(ibv_read_ibdev_sysfs_file) PRIVATE(verbs_init_cq) PRIVATE(verbs_open_device)
PRIVATE(verbs_set_ops) PRIVATE(verbs_uninit_context)
#define CMD(name) PRIVATE(ibv_cmd_##name)
CMD(advise_mr) CMD(alloc_dm) CMD(alloc_dmah) CMD(alloc_mw) CMD(alloc_pd) CMD(attach_mcast) CMD(close_xrcd)
CMD(create_ah) CMD(create_comp_cntr) CMD(create_counters) CMD(create_cq) CMD(create_cq_ex) CMD(create_cq_ex2)
CMD(create_flow) CMD(create_flow_action_esp) CMD(create_qp) CMD(create_qp_ex) CMD(create_qp_ex2)
CMD(create_rwq_ind_table) CMD(create_srq) CMD(create_srq_ex) CMD(create_wq) CMD(dealloc_mw) CMD(dealloc_pd)
CMD(dereg_mr) CMD(destroy_ah) CMD(destroy_comp_cntr) CMD(destroy_counters) CMD(destroy_cq) CMD(destroy_flow)
CMD(destroy_flow_action) CMD(destroy_qp) CMD(destroy_rwq_ind_table) CMD(destroy_srq) CMD(destroy_wq) CMD(detach_mcast)
CMD(export_dmabuf_fd) CMD(free_dm) CMD(free_dmah) CMD(get_context) CMD(inc_comp_cntr) CMD(inc_err_comp_cntr)
CMD(modify_cq) CMD(modify_flow_action_esp) CMD(modify_qp) CMD(modify_qp_ex) CMD(modify_srq) CMD(modify_wq) CMD(open_qp)
CMD(open_xrcd) CMD(poll_cq) CMD(post_recv) CMD(post_send) CMD(post_srq_recv) CMD(qp_attach_comp_cntr)
CMD(query_comp_cntr_caps) CMD(query_context) CMD(query_device) CMD(query_device_any) CMD(query_mr) CMD(query_port)
CMD(query_port_speed) CMD(query_qp) CMD(query_srq) CMD(read_comp_cntr) CMD(read_counters) CMD(read_err_comp_cntr)
CMD(reg_dm_mr) CMD(reg_dmabuf_mr) CMD(reg_mr) CMD(reg_mr_ex) CMD(req_notify_cq) CMD(rereg_mr) CMD(resize_cq)
CMD(set_comp_cntr) CMD(set_err_comp_cntr)
