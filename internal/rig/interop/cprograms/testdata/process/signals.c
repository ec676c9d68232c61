// Programs that use signals.
#include <setjmp.h>
#include <sys/signalfd.h>
#include <sys/syscall.h>
#include <sys/time.h>

#include "common.h"

static volatile sig_atomic_t handled;
static sigjmp_buf escape;

static void handle(int number, void (*handler)(int), int flags)
{
	CHECK(!sigaction(number, &(struct sigaction){.sa_handler = handler, .sa_flags = flags}, NULL));
}

static void alarm_every(int microseconds)
{
	CHECK(!setitimer(ITIMER_REAL, &(struct itimerval){{0, microseconds}, {0, microseconds}}, NULL));
}

static void count(int number)
{
	handled++;
}

static void with_large_frame(int number)
{
	volatile char frame[256 << 10];

	for (size_t i = 0; i < sizeof frame; i += 256)
		frame[i] = -1;
	handled++;
}

// Nearly all of the time of these loops is spent in the engine.
static void exchange_until_handled(struct end *e, int times)
{
	handled = 0;
	alarm_every(300);
	while (handled < times)
		exchange(e);
	alarm_every(0);
}

static void handlers_have_large_frames(void)
{
	static char small[32 << 10];

	handle(SIGALRM, with_large_frame, SA_RESTART);
	struct end e = new_loop();
	exchange_until_handled(&e, 100);
	CHECK(signal(SIGALRM, with_large_frame) == with_large_frame);
	CHECK(!sigaltstack(&(stack_t){.ss_sp = small, .ss_size = sizeof small}, NULL));
	exchange_until_handled(&e, 100);
	CHECK(!sigaltstack(&(stack_t){.ss_flags = SS_DISABLE}, NULL));
	handle(SIGALRM, with_large_frame, SA_NODEFER);
	exchange_until_handled(&e, 20);
}

static struct end handlers_end;

static void with_verbs(int number)
{
	alarm_every(0);
	exchange(&handlers_end);
	handled++;
	alarm_every(300);
}

static void handlers_call_verbs(void)
{
	struct end e = new_loop();

	handlers_end = new_loop();
	handle(SIGALRM, with_verbs, 0);
	exchange_until_handled(&e, 100);
}

static void jump(int number)
{
	handled++;
	siglongjmp(escape, 1);
}

static void handlers_jump_away(void)
{
	static struct end e;
	struct ibv_wc wc;

	e = new_loop();
	exchange(&e);
	handle(SIGALRM, jump, 0);
	if (!sigsetjmp(escape, 1))
		alarm_every(300);
	while (handled < 100)
		CHECK(ibv_poll_cq(e.cq, 1, &wc) == 0);
	alarm_every(0);
	exchange(&e);
}

static void clean_up_and_exit(int number)
{
	destroy_end(&handlers_end);
	exit(0);
}

static void handlers_exit(void)
{
	struct ibv_wc wc;

	handlers_end = new_loop();
	exchange(&handlers_end);
	handle(SIGALRM, clean_up_and_exit, 0);
	alarm_every(2000);
	for (;;)
		ibv_poll_cq(handlers_end.cq, 1, &wc);
}

static void sigaction_reports_what_was_set(void)
{
	struct sigaction set = {.sa_handler = count, .sa_flags = SA_RESETHAND | SA_NODEFER};
	const int flags = SA_RESETHAND | SA_NODEFER | SA_ONSTACK | SA_SIGINFO | SA_RESTART;
	const int numbers[] = {SIGUSR1, SIGSEGV, SIGBUS, SIGURG, SIGPIPE, SIGPROF};
	struct sigaction got;

	sigaddset(&set.sa_mask, SIGHUP);
	for (int round = 0; round < 2; round++) { // before and after loading
		for (int i = 0; i < 6; i++)
			CHECK(!sigaction(numbers[i], &set, NULL));
		use_device();
		for (int i = 0; i < 6; i++) {
			CHECK(!sigaction(numbers[i], NULL, &got));
			CHECK(got.sa_handler == count && (got.sa_flags & flags) == set.sa_flags);
			CHECK(sigismember(&got.sa_mask, SIGHUP) && !sigismember(&got.sa_mask, SIGCHLD));
			handled = 0;
			raise(numbers[i]);
			CHECK(handled == 1);
			CHECK(signal(numbers[i], SIG_DFL) == SIG_DFL);
		}
	}
	CHECK(sigaction(SIGKILL, &set, NULL) == -1 && errno == EINVAL);
}

// The device recovers from its own faults, and the program's handler gets only the program's.
static void faults_go_to_their_owner(void)
{
	handle(SIGSEGV, jump, 0);
	for (volatile int round = 0; round < 2; round++) {
		struct end e = new_loop();
		handled = 0;
		exchange(&e);
		post_receive(&e);
		CHECK(!syscall(SYS_mprotect, e.data, sizeof *e.data, PROT_READ)); // behind the library's back
		if (!sigsetjmp(escape, 1)) {
			post_send(&e);
			CHECK(next_status(&e) != IBV_WC_SUCCESS);
			CHECK(handled == 0);
			*(volatile uint64_t *)e.data = 0;
		}
		CHECK(handled == 1);
		signal(SIGSEGV, jump); // as UCX does, after loading
	}
}

static void *use(void *unused)
{
	use_device();
	return unused;
}

// Go's runtime would unblock some of these, on its own threads and on those that call it.
static void sigwait_and_signalfd_get_all(void)
{
	const int numbers[] = {SIGTERM, SIGCHLD, SIGPROF, SIGURG, SIGPIPE, SIGRTMIN};
	struct signalfd_siginfo info;
	sigset_t set;
	int got;

	sigemptyset(&set);
	for (int i = 0; i < 6; i++)
		sigaddset(&set, numbers[i]);
	sigprocmask(SIG_BLOCK, &set, NULL);
	for (int i = 0; i < 6; i++)
		kill(getpid(), numbers[i]);
	use_device();
	join(start_thread(use, NULL));
	for (int i = 0; i < 6; i++)
		CHECK(sigtimedwait(&set, NULL, &(struct timespec){0}) > 0);

	int fd = signalfd(-1, &set, 0);
	for (int i = 0; i < 6; i++) {
		kill(getpid(), numbers[i]);
		use_device();
		CHECK(read(fd, &info, sizeof info) == sizeof info && info.ssi_signo == numbers[i]);
		kill(getpid(), numbers[i]);
		CHECK(!sigwait(&set, &got) && got == numbers[i]);
	}
}

static void send_on_third(int number)
{
	if (++handled == 3) {
		post_receive(&handlers_end);
		post_send(&handlers_end);
	}
}

static void waits_are_interrupted_or_restarted(void)
{
	struct ibv_cq *cq;
	void *context;

	handlers_end = new_loop();
	CHECK(!ibv_req_notify_cq(handlers_end.cq, 0));
	handle(SIGALRM, count, 0);
	alarm_every(1000);
	CHECK(ibv_get_cq_event(handlers_end.channel, &cq, &context) == -1 && errno == EINTR);
	alarm_every(0);
	handled = 0;
	handle(SIGALRM, send_on_third, SA_RESTART);
	alarm_every(1000);
	CHECK(!ibv_get_cq_event(handlers_end.channel, &cq, &context) && handled >= 3);
}

static void *wait_for_completion(void *end)
{
	struct ibv_cq *cq;
	void *context;

	exchange(end);
	rounds++;
	ibv_get_cq_event(((struct end *)end)->channel, &cq, &context);
	return NULL;
}

static void *wait_for_event(void *end)
{
	struct ibv_async_event event;

	rounds++;
	ibv_get_async_event(((struct end *)end)->context, &event);
	return NULL;
}

static void waits_can_be_cancelled(void)
{
	struct end e = new_loop();

	for (unsigned i = 0; i < 10; i++) {
		pthread_t thread = start_thread(i % 2 ? wait_for_event : wait_for_completion, &e);
		while (rounds == i)
			sched_yield();
		CHECK(!pthread_cancel(thread));
		CHECK(join(thread) == PTHREAD_CANCELED);
	}
	exchange(&e);
	destroy_end(&e);
}

static void *poll_for_ever(void *end)
{
	struct ibv_wc wc;

	pthread_setcanceltype(PTHREAD_CANCEL_ASYNCHRONOUS, NULL);
	for (;; rounds++)
		CHECK(ibv_poll_cq(((struct end *)end)->cq, 1, &wc) == 0);
	return NULL;
}

static void polls_can_be_cancelled(void)
{
	struct end e = new_loop();

	for (unsigned i = 0; i < 10; i++) {
		unsigned before = rounds;
		pthread_t thread = start_thread(poll_for_ever, &e);
		while (rounds == before)
			sched_yield();
		CHECK(!pthread_cancel(thread));
		CHECK(join(thread) == PTHREAD_CANCELED);
		exchange(&e);
	}
	destroy_end(&e);
}

// The C library stops every thread with a signal for this.
static void setuid_reaches_all_threads(void)
{
	pthread_t worker = start_thread(keep_busy, NULL);

	for (int i = 0; i < 20; i++) {
		await_rounds(1);
		CHECK(!setuid(getuid()));
	}
	busy = false;
	join(worker);
}

// The program dies in each of these.

static void before_dying(void)
{
	CHECK(!setrlimit(RLIMIT_CORE, &(struct rlimit){0}));
	use_device();
}

static void crashes(void)
{
	before_dying();
	*(volatile int *)mmap(NULL, 1, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0) = 0;
}

static void aborts(void)
{
	before_dying();
	abort();
}

static void writes_to_a_broken_pipe(void)
{
	int ends[2];

	signal(SIGPIPE, SIG_DFL);
	before_dying();
	CHECK(!pipe(ends) && !close(ends[0]));
	tell(ends[1]);
}

static void is_terminated(void)
{
	start_thread(keep_busy, NULL);
	await_rounds(1);
	kill(getpid(), SIGTERM);
	pause();
}

MAIN(SCENARIO(handlers_have_large_frames), SCENARIO(handlers_call_verbs), SCENARIO(handlers_jump_away),
     SCENARIO(handlers_exit), SCENARIO(sigaction_reports_what_was_set), SCENARIO(faults_go_to_their_owner),
     SCENARIO(sigwait_and_signalfd_get_all), SCENARIO(waits_are_interrupted_or_restarted),
     SCENARIO(waits_can_be_cancelled), SCENARIO(polls_can_be_cancelled), SCENARIO(setuid_reaches_all_threads),
     SCENARIO(crashes), SCENARIO(aborts), SCENARIO(writes_to_a_broken_pipe), SCENARIO(is_terminated))
