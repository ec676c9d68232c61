// The first call of the engine.
#include <limits.h>
#include <ucontext.h>

#include "common.h"

static pthread_barrier_t together;

static void *use_together(void *unused)
{
	pthread_barrier_wait(&together);
	use_device();
	return unused;
}

static void from_many_small_threads(void)
{
	pthread_t threads[8];
	pthread_attr_t attr;

	pthread_attr_init(&attr);
	CHECK(!pthread_attr_setstacksize(&attr, PTHREAD_STACK_MIN));
	pthread_barrier_init(&together, NULL, 8);
	for (int i = 0; i < 8; i++)
		CHECK(!pthread_create(&threads[i], &attr, use_together, NULL));
	for (int i = 0; i < 8; i++)
		join(threads[i]);
}

static void from_coroutines(void)
{
	static char stacks[2][64 << 10];
	ucontext_t caller, coroutine;

	for (int i = 0; i < 2; i++) {
		getcontext(&coroutine);
		coroutine.uc_stack = (stack_t){.ss_sp = stacks[i], .ss_size = sizeof stacks[i]};
		coroutine.uc_link = &caller;
		makecontext(&coroutine, use_device, 0);
		CHECK(!swapcontext(&caller, &coroutine));
		use_device();
	}
}

static void leaves_the_process_as_it_was(void)
{
	struct rlimit limit;
	struct sigaction action;
	sigset_t mask;
	stack_t stack;
	char **environment = environ;

	CHECK(!getrlimit(RLIMIT_NOFILE, &limit));
	limit.rlim_cur = 100;
	CHECK(!setrlimit(RLIMIT_NOFILE, &limit));
	signal(SIGPIPE, SIG_DFL);
	sigemptyset(&mask);
	sigaddset(&mask, SIGCHLD);
	sigprocmask(SIG_SETMASK, &mask, NULL);
	use_device();

	CHECK(!getrlimit(RLIMIT_NOFILE, &limit) && limit.rlim_cur == 100);
	CHECK(environ == environment && !strcmp(CHECK(getenv("GOGC")), "1"));
	CHECK(!sigaltstack(NULL, &stack) && stack.ss_flags == SS_DISABLE);
	sigprocmask(SIG_SETMASK, NULL, &mask);
	for (int number = 1; number < 32; number++) {
		CHECK(!sigaction(number, NULL, &action));
		CHECK(action.sa_handler == SIG_DFL || action.sa_handler == SIG_IGN);
		CHECK(sigismember(&mask, number) == (number == SIGCHLD));
	}
}

static void after_the_program_has_named_a_device(void)
{
	struct ibv_port_attr port;

	setenv("VERBENA_DEVICE", "rxe:mtu=512", 1);
	CHECK(!ibv_query_port(open_device(), 1, &port) && port.active_mtu == IBV_MTU_512);
}

static void with_little_address_space(void)
{
	struct rlimit limit = {256 << 20, RLIM_INFINITY};
	int count = -1;

	CHECK(!setrlimit(RLIMIT_AS, &limit));
	CHECK(!ibv_get_device_list(&count) || count == 0);
	limit.rlim_cur = 1200 << 20;
	CHECK(!setrlimit(RLIMIT_AS, &limit));
	use_device();
}

static void with_all_memory_locked(void)
{
	CHECK(!mlockall(MCL_FUTURE));
	CHECK(!setrlimit(RLIMIT_MEMLOCK, &(struct rlimit){64 << 10, 64 << 10}));
	CHECK(!ibv_get_device_list(NULL));
}

MAIN(SCENARIO(from_many_small_threads), SCENARIO(from_coroutines), SCENARIO(leaves_the_process_as_it_was),
     SCENARIO(after_the_program_has_named_a_device), SCENARIO(with_little_address_space), SCENARIO(with_all_memory_locked))
