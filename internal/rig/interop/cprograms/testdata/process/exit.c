// Programs that end without cleaning up. $ENDING says how.
#include <arpa/inet.h>
#include <rdma/rdma_cma.h>

#include "common.h"

static void end_now(void)
{
	const char *ending = CHECK(getenv("ENDING"));

	if (!strcmp(ending, "exit"))
		exit(0);
	if (!strcmp(ending, "_exit"))
		_exit(0);
	if (!strcmp(ending, "exec"))
		execlp("true", "true", NULL);
	CHECK(!strcmp(ending, "kill"));
	raise(SIGKILL);
}

static void await_ending(pid_t child)
{
	int status = status_of(child);

	CHECK(status == 0 || status == SIGKILL);
}

static void peers_last_send_succeeds(void)
{
	int socket;
	pid_t child = fork_with(&socket);
	struct end e = meet(socket);
	struct ibv_wc wc;

	exchange(&e);
	post_receive(&e);
	if (child == 0) {
		CHECK(next_status(&e) == IBV_WC_SUCCESS);
		end_now();
	}
	post_send(&e);
	await_ending(child);
	CHECK(next_status(&e) == IBV_WC_SUCCESS);
	// A device does not learn that the peer of an idle QP has gone.
	CHECK(poll(&(struct pollfd){e.context->async_fd, POLLIN}, 1, 20) == 0);
	CHECK(ibv_poll_cq(e.cq, 1, &wc) == 0);
}

static struct rdma_cm_id *expect(struct rdma_event_channel *channel, enum rdma_cm_event_type type)
{
	struct rdma_cm_event *event;

	CHECK(!rdma_get_cm_event(channel, &event));
	if (event->event != type)
		fprintf(stderr, "%s\n", rdma_event_str(event->event));
	CHECK(event->event == type);
	struct rdma_cm_id *id = event->id;
	rdma_ack_cm_event(event);
	return id;
}

static void peer_is_disconnected(void)
{
	struct ibv_qp_init_attr init = {.cap = {1, 1, 1, 1}, .qp_type = IBV_QPT_RC};
	struct sockaddr_in address = {.sin_family = AF_INET, .sin_addr.s_addr = htonl(INADDR_LOOPBACK)};
	struct rdma_conn_param param = {.retry_count = 7};
	struct rdma_cm_id *id;
	int socket;
	pid_t child = fork_with(&socket);
	struct rdma_event_channel *channel = CHECK(rdma_create_event_channel());

	CHECK(!rdma_create_id(channel, &id, NULL, RDMA_PS_TCP));
	if (child == 0) {
		CHECK(read(socket, &address.sin_port, 2) == 2);
		CHECK(!rdma_resolve_addr(id, NULL, (struct sockaddr *)&address, 10000));
		expect(channel, RDMA_CM_EVENT_ADDR_RESOLVED);
		CHECK(!rdma_resolve_route(id, 10000));
		expect(channel, RDMA_CM_EVENT_ROUTE_RESOLVED);
		CHECK(!rdma_create_qp(id, NULL, &init) && !rdma_connect(id, &param));
		expect(channel, RDMA_CM_EVENT_ESTABLISHED);
		hear(socket);
		end_now();
	}
	CHECK(!rdma_bind_addr(id, (struct sockaddr *)&address) && !rdma_listen(id, 1));
	CHECK(write(socket, &(in_port_t){rdma_get_src_port(id)}, 2) == 2);
	id = expect(channel, RDMA_CM_EVENT_CONNECT_REQUEST);
	CHECK(!rdma_create_qp(id, NULL, &init) && !rdma_accept(id, &param));
	expect(channel, RDMA_CM_EVENT_ESTABLISHED);
	tell(socket);
	expect(channel, RDMA_CM_EVENT_DISCONNECTED);
	await_ending(child);
}

static void *wait_for_ever(void *unused)
{
	struct end e = new_loop();
	struct ibv_async_event event;

	rounds++;
	CHECK(!ibv_get_async_event(e.context, &event) && false);
	return unused;
}

static ssize_t write_slowly(void *unused, const char *data, size_t size)
{
	usleep(50000);
	return size;
}

// A thread that saw a call fail would report that. It has time to, since exit ends by
// flushing a slow stream.
static void other_threads_see_no_failure(void)
{
	fputc('x', CHECK(fopencookie(NULL, "w", (cookie_io_functions_t){.write = write_slowly})));
	start_thread(wait_for_ever, NULL);
	while (!rounds)
		sched_yield();
	start_thread(keep_busy, NULL);
	start_thread(keep_busy, NULL);
	await_rounds(100);
	end_now();
}

static struct end left_open;
static pthread_t worker;

__attribute__((destructor)) static void clean_up(void)
{
	if (!left_open.qp)
		return;
	await_rounds(1);
	busy = false;
	join(worker);
	exchange(&left_open);
	destroy_end(&left_open);
	puts("cleaned up");
}

static void destructors_use_verbs(void)
{
	left_open = new_loop();
	worker = start_thread(keep_busy, NULL);
}

static void *use_and_print(void *main_thread)
{
	join(*(pthread_t *)main_thread);
	use_device();
	printf("the last thread has ended\n"); // which only exit flushes
	return NULL;
}

static void last_thread_ends_the_process(void)
{
	static pthread_t main_thread;

	main_thread = pthread_self();
	start_thread(use_and_print, &main_thread);
	pthread_exit(NULL);
}

static int unguarded;

static void *count_first(void *unused)
{
	unguarded++;
	atomic_store_explicit(&rounds, 1, memory_order_relaxed); // which orders nothing
	return unused;
}

// ThreadSanitizer sets the status of this one.
static void has_a_race(void)
{
	pthread_t thread = start_thread(count_first, NULL);

	while (!atomic_load_explicit(&rounds, memory_order_relaxed))
		sched_yield();
	unguarded++;
	join(thread);
	_exit(unguarded - 2);
}

MAIN(SCENARIO(peers_last_send_succeeds), SCENARIO(peer_is_disconnected), SCENARIO(other_threads_see_no_failure),
     SCENARIO(destructors_use_verbs), SCENARIO(last_thread_ends_the_process), SCENARIO(has_a_race))
