/*
 * The protocol of ./pattern, with the kernel's own RMPP doing the segments.
 *
 *   kernel_rmpp serve    answer one Get
 *   kernel_rmpp ask      ask 2001:db8::2 for 50,000 bytes, and check them
 *   kernel_rmpp echo     send them as a request, and check that they come back
 */
#include <arpa/inet.h>
#include <err.h>
#include <fcntl.h>
#include <rdma/ib_user_mad.h>
#include <stdio.h>
#include <string.h>
#include <sys/ioctl.h>
#include <unistd.h>

enum { CLASS = 0x31, OUI = 0x025642, DATA = 40, SIZE = 50000, IPV6_GID_INDEX = 2 };

static struct {
	struct ib_user_mad_hdr hdr;
	unsigned char mad[DATA + SIZE];
} m;

static unsigned char pattern(unsigned i) { return i * SIZE % 251; }

static void transmit(int fd, size_t length)
{
	m.hdr.qpn = htonl(1);
	m.hdr.qkey = htonl(0x80010000);
	m.hdr.hop_limit = 64;
	if (write(fd, &m, sizeof m.hdr + length) < 0)
		err(1, "write");
}

static size_t receive(int fd)
{
	ssize_t n = read(fd, &m, sizeof m);
	if (n < 0 || m.hdr.status)
		errx(1, "read failed, with status %u", m.hdr.status);
	return n - sizeof m.hdr;
}

int main(int argc, char **argv)
{
	int serve = argc > 1 && !strcmp(argv[1], "serve");
	struct ib_user_mad_reg_req2 agent = {
		.qpn = 1, .mgmt_class = CLASS, .mgmt_class_version = 1, .oui = OUI,
		.rmpp_version = 1, .method_mask = { serve ? 1 << 1 : 0 },
	};
	int fd = open("/dev/infiniband/umad0", O_RDWR);
	if (fd < 0 || ioctl(fd, IB_USER_MAD_REGISTER_AGENT2, &agent))
		err(1, "register");

	if (serve) {
		puts("serving");
		fflush(stdout);
		receive(fd);
		m.mad[3] = 0x81;
		memcpy(m.mad + 24, "\1\1\1", 3); /* version, data, active */
		for (unsigned i = 0; i < SIZE; i++)
			m.mad[DATA + i] = pattern(i);
		m.hdr.retries = 10;
		transmit(fd, DATA + SIZE);
		return getchar() != EOF; /* closing the file would end the transfer */
	}

	int echo = argc > 1 && !strcmp(argv[1], "echo");
	memcpy(m.mad, (unsigned char[]){ 1, CLASS, 1, 1 }, 4);
	m.mad[15] = 1;
	memcpy(m.mad + 16, (unsigned char[]){ 0xff, 1 + echo, 0, 0, 0, 0, SIZE >> 8, SIZE & 255 }, 8);
	memcpy(m.mad + 37, (unsigned char[]){ OUI >> 16, OUI >> 8 & 255, OUI & 255 }, 3);
	m.hdr = (struct ib_user_mad_hdr){ .id = agent.id, .timeout_ms = 60000, .grh_present = 1, .gid_index = IPV6_GID_INDEX };
	inet_pton(AF_INET6, "2001:db8::2", m.hdr.gid);
	if (echo) {
		memcpy(m.mad + 24, "\1\1\1", 3);
		for (unsigned i = 0; i < SIZE; i++)
			m.mad[DATA + i] = pattern(i);
		m.hdr.retries = 10;
	}
	transmit(fd, echo ? DATA + SIZE : 256);
	memset(m.mad, 0, sizeof m.mad);
	size_t length = receive(fd);
	if (length != DATA + SIZE)
		errx(1, "the answer has %zu bytes", length);
	for (unsigned i = 0; i < SIZE; i++)
		if (m.mad[DATA + i] != pattern(i))
			errx(1, "byte %u differs", i);
	return 0;
}
