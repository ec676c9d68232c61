/*
 * Either end of an echo with a half-close, in plain socket calls, to be run with
 * librspreload.so. The client sends its bytes and shuts down its side. Only then
 * does the server send them back.
 *
 *	echo client|server IPV4 PORT SIZE
 */
#include <arpa/inet.h>
#include <err.h>
#include <stdlib.h>
#include <string.h>
#include <sys/socket.h>
#include <unistd.h>

static void must(int ok, const char *what)
{
	if (!ok)
		err(1, "%s", what);
}

static void send_all(int fd, const char *data, size_t size)
{
	for (ssize_t n; size > 0; data += n, size -= n)
		must((n = write(fd, data, size)) > 0, "write");
}

/* receive_all wants size bytes and then the end. data has room for one more. */
static void receive_all(int fd, char *data, size_t size)
{
	size_t got = 0;
	for (ssize_t n = 1; n > 0 && got <= size; got += n)
		must((n = read(fd, data + got, size + 1 - got)) >= 0, "read");
	if (got != size)
		errx(1, "%zu bytes, not %zu", got, size);
}

int main(int argc, char **argv)
{
	if (argc != 5)
		errx(2, "usage: echo client|server IPV4 PORT SIZE");
	struct sockaddr_in address = {AF_INET, htons(atoi(argv[3])), {inet_addr(argv[2])}};
	size_t size = atoi(argv[4]);
	char *sent = malloc(size), *received = malloc(size + 1);
	int fd = socket(AF_INET, SOCK_STREAM, 0);
	must(sent && received && fd >= 0, "socket");

	if (!strcmp(argv[1], "server")) {
		must(!bind(fd, (struct sockaddr *)&address, sizeof address) && !listen(fd, 1), "listen");
		must((fd = accept(fd, NULL, NULL)) >= 0, "accept");
		receive_all(fd, received, size);
		send_all(fd, received, size);
	} else {
		for (size_t i = 0; i < size; i++)
			sent[i] = rand();
		must(!connect(fd, (struct sockaddr *)&address, sizeof address), "connect");
		send_all(fd, sent, size);
		must(!shutdown(fd, SHUT_WR), "shutdown");
		receive_all(fd, received, size);
		if (memcmp(sent, received, size))
			errx(1, "the bytes came back changed");
	}
	must(!close(fd), "close");
}
