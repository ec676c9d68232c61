// Keeps the program's signals and Go's apart. Once the engine is loaded, the kernel calls
// dispatch in place of each of the program's handlers, and Go installs none.
//
// To the program, a call of the engine is like a system call: a signal that arrives during
// one is handled when it returns. So a handler may do all that it may with a real device:
// call verbs, exit, fork or leave by longjmp.
#include <pthread.h>
#include <sched.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "interpose.h"
#include "process.h"

// The C library needs these two on every thread, for cancellation and for setuid.
#define SIGCANCEL 32
#define SIGSETXID 33
#define LIBC_SIGNALS (SIGNAL_BIT(SIGCANCEL) | SIGNAL_BIT(SIGSETXID))
// dispatch takes these even if the program has no handler.
#define ALWAYS_OURS (FAULTS | SIGNAL_BIT(SIGPROF))
#define SYNCHRONOUS (FAULTS | SIGNAL_BIT(SIGILL) | SIGNAL_BIT(SIGTRAP) | SIGNAL_BIT(SIGSYS))

static bool taken_over;
// What the program has asked for. The lock guards changes, and is held with signals blocked.
static struct sigaction wanted[NSIG];
static bool lock;
static signal_handler **go_handlers;

// This file calls change_action, since its calls of sigaction could reach a sanitizer's.
static int change_action(int number, const struct sigaction *action, struct sigaction *old);

INTERPOSE(int, sigaction, (int number, const struct sigaction *action, struct sigaction *old))
{
	return change_action(number, action, old);
}
ALSO(sigaction, __sigaction);

static int real_sigaction(int number, const struct sigaction *action, struct sigaction *old)
{
	return NEXT(sigaction)(number, action, old);
}

void signals_mask(int how, uint64_t signals)
{
	syscall(SYS_rt_sigprocmask, how, &signals, NULL, sizeof signals);
}

uint64_t signals_block_all(void)
{
	uint64_t all = ~LIBC_SIGNALS;
	uint64_t before;

	syscall(SYS_rt_sigprocmask, SIG_BLOCK, &all, &before, sizeof all);
	return before;
}

// When Go's runtime meets a thread it unblocks SIGCHLD, SIGPROF, SIGRTMIN and more, and would
// so take them from a program that uses sigwait or signalfd. But a signal for one thread is
// delivered before those for the process. So this sends one, and dispatch blocks them again.
void signals_stay_blocked(void)
{
	engine_thread.reblock = true;
	syscall(SYS_tgkill, getpid(), syscall(SYS_gettid), SIGPROF);
}

// The mask that the thread gets back when the handler returns.
static uint64_t *mask_in(void *context)
{
	return (uint64_t *)&((ucontext_t *)context)->uc_sigmask;
}

// Makes the signal pending again, as it came.
static void send_again(int number, siginfo_t *info)
{
	signals_mask(SIG_BLOCK, SIGNAL_BIT(number));
	syscall(SYS_rt_tgsigqueueinfo, getpid(), syscall(SYS_gettid), number, info);
}

static bool is_fault(int number, const siginfo_t *info)
{
	return (SIGNAL_BIT(number) & SYNCHRONOUS) && info->si_code > 0;
}

// Reports whether the signal was the engine's, or has to wait for it.
static bool for_engine(int number, siginfo_t *info, void *context)
{
	if (number == SIGPROF && engine_thread.reblock) {
		engine_thread.reblock = false;
		*mask_in(context) = ~(FAULTS | LIBC_SIGNALS);
		return true;
	}
	if (!engine_thread.inside)
		return false;
	if (is_fault(number, info)) {
		signal_handler *handler = go_handlers ? go_handlers[number] : NULL;
		if (handler)
			handler(number, info, context);
		return handler != NULL;
	}
	if (number == SIGPIPE && info->si_code == SI_USER && info->si_pid == getpid())
		return true; // the engine's write fails with EPIPE
	if (engine_thread.of_engine)
		return false; // Go's own thread has no end of a call to wait for
	send_again(number, info);
	*mask_in(context) |= SIGNAL_BIT(number);
	__atomic_or_fetch(&engine_thread.deferred, SIGNAL_BIT(number), __ATOMIC_RELAXED); // handlers nest
	return true;
}

static void dispatch(int number, siginfo_t *info, void *context)
{
	static const struct sigaction by_default;
	int before = errno;

	if (for_engine(number, info, context)) {
		errno = before;
		return;
	}
	struct sigaction *action = &wanted[number];
	void *handler = __atomic_load_n(&action->sa_sigaction, __ATOMIC_RELAXED);
	if (handler == SIG_DFL || (handler == SIG_IGN && is_fault(number, info))) {
		real_sigaction(number, &by_default, NULL);
		send_again(number, info);
		errno = before;
	} else if (handler != SIG_IGN) {
		if ((action->sa_flags & SA_RESETHAND) && !engine_thread.inside)
			change_action(number, &by_default, NULL);
		if (!engine_thread.inside)
			engine_thread.ready = false; // thread_prepare looks at which stack this is
		errno = before;
		((signal_handler *)handler)(number, info, context); // one with fewer parameters does not mind
	}
}

// Tells the kernel what the program wants, with dispatch in front where that is needed.
static int install(int number, struct sigaction action)
{
	struct sigaction real = action;
	// A child inherits an ignored SIGPIPE, so that has to be the kernel's.
	bool ours = is_handler(&action) || (SIGNAL_BIT(number) & ALWAYS_OURS) || (number == SIGPIPE && action.sa_handler == SIG_DFL);

	if (!ours)
		return real_sigaction(number, &action, NULL);
	if (action.sa_sigaction != dispatch) {
		wanted[number].sa_mask = action.sa_mask;
		wanted[number].sa_flags = action.sa_flags;
		__atomic_store_n(&wanted[number].sa_sigaction, action.sa_sigaction, __ATOMIC_RELAXED); // dispatch takes no lock
	}
	real.sa_sigaction = dispatch;
	real.sa_flags = is_handler(&action) ? action.sa_flags & ~SA_RESETHAND : SA_RESTART;
	real.sa_flags |= SA_SIGINFO | SA_ONSTACK; // a goroutine's stack has no room for a signal
	if (number == SIGPROF) { // see signals_stay_blocked
		sigaddset(&real.sa_mask, SIGCHLD);
		sigaddset(&real.sa_mask, SIGSETXID + 1); // the lowest that SIGRTMIN can be
	}
	return real_sigaction(number, &real, NULL);
}

// Turns what the kernel has into what the program has set.
static void as_wanted(int number, struct sigaction *action)
{
	if (action->sa_sigaction != dispatch)
		return;
	int restart = action->sa_flags & SA_RESTART; // siginterrupt passes us by
	*action = wanted[number];
	if (is_handler(action))
		action->sa_flags = (action->sa_flags & ~SA_RESTART) | restart;
}

static void take_lock(void)
{
	while (__atomic_exchange_n(&lock, true, __ATOMIC_ACQUIRE))
		sched_yield();
}

static void drop_lock(void)
{
	__atomic_store_n(&lock, false, __ATOMIC_RELEASE);
}

void signals_take_over(void)
{
	take_lock();
	__atomic_store_n(&taken_over, true, __ATOMIC_SEQ_CST);
	for (int number = 1; number < NSIG; number++) {
		struct sigaction action;
		if (real_sigaction(number, NULL, &action) != 0)
			continue;
		as_wanted(number, &action);
		// To set SIG_DFL again could discard a pending signal.
		if (is_handler(&action) || (SIGNAL_BIT(number) & (ALWAYS_OURS | SIGNAL_BIT(SIGPIPE))))
			install(number, action);
	}
	drop_lock();
}

void signals_pass_faults(signal_handler **handlers)
{
	go_handlers = handlers;
}

// Until the child has an engine, its changes go straight to the kernel.
void signals_after_fork(void)
{
	lock = false;
}

static bool is_taken_over(void)
{
	return __atomic_load_n(&taken_over, __ATOMIC_SEQ_CST) && engine_is_here();
}

static int change_action(int number, const struct sigaction *action, struct sigaction *old)
{
	struct sigaction copy;
	struct sigaction before;

	if (number < 1 || number >= NSIG || (SIGNAL_BIT(number) & LIBC_SIGNALS))
		return real_sigaction(number, action, old);
	if (action)
		copy = *action; // old may be the same
	if (!is_taken_over()) {
		int result = real_sigaction(number, action, old);
		if (result == 0 && old)
			as_wanted(number, old);
		if (result != 0 || !is_taken_over())
			return result;
		old = NULL; // the engine was loaded just now, and may have undone this
	}
	uint64_t mask = signals_block_all();
	take_lock();
	int result = real_sigaction(number, NULL, &before);
	as_wanted(number, &before);
	if (result == 0 && action)
		result = install(number, copy);
	drop_lock();
	signals_mask(SIG_SETMASK, mask);
	if (result == 0 && old)
		*old = before;
	return result;
}

INTERPOSE(int, pthread_cancel, (pthread_t thread));

static void *cancel_in_vain(void *unused)
{
	pthread_setcancelstate(PTHREAD_CANCEL_DISABLE, NULL);
	NEXT(pthread_cancel)(pthread_self());
	return unused;
}

// A cancellation may come as a signal, which has to wait for the engine's call like any other.
// The C library installs its handler at the first cancellation, and its sigaction refuses the number.
static void take_over_cancellation(void)
{
	struct {
		signal_handler *handler;
		uint64_t flags, restorer, mask;
	} action; // as the kernel has it
	pthread_t first;
	int state;

	pthread_setcancelstate(PTHREAD_CANCEL_DISABLE, &state);
	if (pthread_create(&first, NULL, cancel_in_vain, NULL) == 0)
		pthread_join(first, NULL);
	syscall(SYS_rt_sigaction, SIGCANCEL, NULL, &action, sizeof action.mask);
	if ((action.flags & SA_SIGINFO) && action.handler != dispatch) {
		__atomic_store_n(&wanted[SIGCANCEL].sa_sigaction, action.handler, __ATOMIC_RELEASE);
		action.handler = dispatch;
		action.flags |= SA_ONSTACK;
		syscall(SYS_rt_sigaction, SIGCANCEL, &action, NULL, sizeof action.mask);
	}
	pthread_setcancelstate(state, NULL);
}

int our_pthread_cancel(pthread_t thread)
{
	static pthread_once_t once = PTHREAD_ONCE_INIT;

	if (is_taken_over())
		pthread_once(&once, take_over_cancellation);
	return NEXT(pthread_cancel)(thread);
}

// The C library's older functions do not call the sigaction above.

static sighandler_t set_handler(int number, sighandler_t handler, int flags)
{
	struct sigaction action = {.sa_handler = handler, .sa_flags = flags};

	if (handler == SIG_ERR)
		errno = EINVAL;
	else if (change_action(number, &action, &action) == 0)
		return action.sa_handler;
	return SIG_ERR;
}

// Until a load, only the C library knows whether siginterrupt has been called.
INTERPOSE(sighandler_t, signal, (int number, sighandler_t handler))
{
	if (__atomic_load_n(&taken_over, __ATOMIC_SEQ_CST))
		return set_handler(number, handler, SA_RESTART);
	sighandler_t old = NEXT(signal)(number, handler);
	if (__atomic_load_n(&taken_over, __ATOMIC_SEQ_CST))
		set_handler(number, handler, SA_RESTART);
	return old;
}
ALSO(signal, bsd_signal);
ALSO(signal, ssignal);

// This is the signal of a program that is compiled as strict ISO C.
INTERPOSE(sighandler_t, sysv_signal, (int number, sighandler_t handler))
{
	return set_handler(number, handler, SA_RESETHAND | SA_NODEFER);
}
ALSO(sysv_signal, __sysv_signal);

INTERPOSE(sighandler_t, sigset, (int number, sighandler_t handler))
{
	struct sigaction old;
	sigset_t one;
	sigset_t before;

	sigemptyset(&one);
	if (sigaddset(&one, number) != 0 || change_action(number, NULL, &old) != 0)
		return SIG_ERR;
	if (handler != SIG_HOLD && set_handler(number, handler, 0) == SIG_ERR)
		return SIG_ERR;
	sigprocmask(handler == SIG_HOLD ? SIG_BLOCK : SIG_UNBLOCK, &one, &before);
	return sigismember(&before, number) ? SIG_HOLD : old.sa_handler;
}
