// What libibverbs does for librdmacm: it reads sysfs, and converts the kernel's structs.
#include <fcntl.h>
#include <infiniband/sa.h>
#include <limits.h>
#include <rdma/ib_user_sa.h>
#include <stdio.h>
#include <unistd.h>

const char *ibv_get_sysfs_path(void)
{
	return "/sys";
}

// It returns the length of the text, without its newline.
int ibv_read_sysfs_file(const char *directory, const char *file, char *text, size_t size)
{
	char path[PATH_MAX];
	snprintf(path, sizeof path, "%s/%s", directory, file);
	int fd = open(path, O_RDONLY | O_CLOEXEC);
	if (fd < 0)
		return -1;
	ssize_t length = read(fd, text, size);
	close(fd);
	if (length > 0 && text[length - 1] == '\n')
		length--;
	if (length < 0 || (size_t)length == size)
		return -1;
	text[length] = 0;
	return length;
}

#define COPY(field) to->field = from->field;
#define COPY_GID(field) memcpy(&to->field, &from->field, sizeof to->field);

void ibv_copy_ah_attr_from_kern(struct ibv_ah_attr *to, struct ib_uverbs_ah_attr *from)
{
	COPY_GID(grh.dgid) COPY(grh.flow_label) COPY(grh.sgid_index) COPY(grh.hop_limit) COPY(grh.traffic_class)
	COPY(dlid) COPY(sl) COPY(src_path_bits) COPY(static_rate) COPY(is_global) COPY(port_num)
}

// The state is left as the caller has set it.
void ibv_copy_qp_attr_from_kern(struct ibv_qp_attr *to, struct ib_uverbs_qp_attr *from)
{
	COPY(cur_qp_state) COPY(path_mtu) COPY(path_mig_state) COPY(qkey) COPY(rq_psn) COPY(sq_psn) COPY(dest_qp_num)
	COPY(qp_access_flags) COPY(pkey_index) COPY(alt_pkey_index) COPY(en_sqd_async_notify) COPY(sq_draining)
	COPY(max_rd_atomic) COPY(max_dest_rd_atomic) COPY(min_rnr_timer) COPY(port_num) COPY(timeout) COPY(retry_cnt)
	COPY(rnr_retry) COPY(alt_port_num) COPY(alt_timeout)
	to->cap = (struct ibv_qp_cap){
		from->max_send_wr, from->max_recv_wr, from->max_send_sge, from->max_recv_sge, from->max_inline_data,
	};
	ibv_copy_ah_attr_from_kern(&to->ah_attr, &from->ah_attr);
	ibv_copy_ah_attr_from_kern(&to->alt_ah_attr, &from->alt_ah_attr);
}

#define COPY_PATH \
	COPY_GID(dgid) COPY_GID(sgid) COPY(dlid) COPY(slid) COPY(raw_traffic) COPY(flow_label) COPY(hop_limit) \
	COPY(traffic_class) COPY(reversible) COPY(numb_path) COPY(pkey) COPY(sl) COPY(mtu_selector) COPY(mtu) \
	COPY(rate_selector) COPY(rate) COPY(packet_life_time_selector) COPY(packet_life_time) COPY(preference)

void ibv_copy_path_rec_from_kern(struct ibv_sa_path_rec *to, struct ib_user_path_rec *from)
{
	COPY_PATH
}

void ibv_copy_path_rec_to_kern(struct ib_user_path_rec *to, struct ibv_sa_path_rec *from)
{
	COPY_PATH
}
