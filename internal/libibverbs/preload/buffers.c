// The ways to allocate and register memory that recent releases of libibverbs added.
// Older headers lack their types, so this file includes none and states the layout itself.
#include <errno.h>
#include <stdbool.h>
#include <stdint.h>
#include <stdlib.h>
#include <unistd.h>

struct ibv_pd;
struct ibv_mr *ibv_reg_mr_iova2(struct ibv_pd *pd, void *addr, size_t length, uint64_t iova, unsigned access);

// Programs see only a pointer to this.
struct ibv_buf {
	struct ibv_pd *pd;
	void *start;
	size_t size;
};

// given says which of the fields after it count. A program's struct may end after the last of those.
struct ibv_mr_init_attr {
	size_t length;
	int access;
	uint64_t given;
	uint64_t iova;
	void *addr;
	int fd;
	uint64_t fd_offset;
	struct ibv_dmah *dmah;
	struct ibv_buf *buf;
};

enum { GIVEN_IOVA = 1 << 0, GIVEN_ADDR = 1 << 1, GIVEN_BUF = 1 << 5 };

static void *refuse(int error)
{
	errno = error;
	return NULL;
}

void *ibv_alloc_buf(struct ibv_pd *pd, size_t size, struct ibv_buf **handle)
{
	struct ibv_buf *buf = malloc(sizeof *buf);
	if (!buf)
		return NULL;
	*buf = (struct ibv_buf){.pd = pd, .size = size};
	int error = posix_memalign(&buf->start, sysconf(_SC_PAGESIZE), size);
	if (error) {
		free(buf);
		return refuse(error);
	}
	*handle = buf;
	return buf->start;
}

void ibv_free_buf(struct ibv_buf *buf)
{
	free(buf->start);
	free(buf);
}

static bool holds(const struct ibv_buf *buf, void *addr, size_t length)
{
	size_t offset = (uintptr_t)addr - (uintptr_t)buf->start; // huge if addr is below
	return offset <= buf->size && length <= buf->size - offset;
}

struct ibv_mr *ibv_reg_mr_ex(struct ibv_pd *pd, struct ibv_mr_init_attr *attr)
{
	if (attr->given & ~(GIVEN_IOVA | GIVEN_ADDR | GIVEN_BUF))
		return refuse(EOPNOTSUPP); // a dma-buf or a DMA handle
	if (!(attr->given & GIVEN_ADDR))
		return refuse(EINVAL);
	if ((attr->given & GIVEN_BUF) && (attr->buf->pd != pd || !holds(attr->buf, attr->addr, attr->length)))
		return refuse(EINVAL);
	uint64_t iova = attr->given & GIVEN_IOVA ? attr->iova : (uintptr_t)attr->addr;
	return ibv_reg_mr_iova2(pd, attr->addr, attr->length, iova, attr->access);
}

struct ibv_mr *ibv_reg_buf_mr(struct ibv_pd *pd, struct ibv_buf *buf, void *addr, size_t length, int access)
{
	struct ibv_mr_init_attr attr = {.length = length, .access = access, .given = GIVEN_ADDR | GIVEN_BUF, .addr = addr, .buf = buf};
	return ibv_reg_mr_ex(pd, &attr);
}
