// What lets the engine, and with it Go's runtime, live in a process that is not its own.
#ifndef VERBENA_PROCESS_H
#define VERBENA_PROCESS_H

#include <signal.h>

#include "engine.h"

// How the engine has its descriptors guarded. See package ownfd.
struct descriptor_guard {
	// keep makes fd the engine's, after moving it out of the program's way if move is set.
	int (*keep)(int fd, bool move);
	// Between crowd and uncrowd, new descriptors get numbers that are out of the program's way.
	void (*crowd)(void);
	void (*uncrowd)(void);
};

// verbena_greet does nothing, but Go's runtime then knows the calling thread.
long verbena_greet(void);
// verbena_settle follows verbena_start. It returns a socket. A byte written to that has
// the engine release what the program has left open, and hang up.
long verbena_settle(struct descriptor_guard *guard);

typedef void signal_handler(int, siginfo_t *, void *);
// By signal, the handlers that Go's runtime has asked for, if it recovers from that fault.
extern signal_handler *verbena_go_handlers[NSIG];

// loader.c

// engine_is_here reports whether this very process has loaded an engine. The child of a
// vfork has its parent's variables, and no engine.
INTERNAL bool engine_is_here(void);

// signals.c

// signals_take_over puts our handler in front of the program's. All signals are blocked.
INTERNAL void signals_take_over(void);
// signals_pass_faults takes verbena_go_handlers.
INTERNAL void signals_pass_faults(signal_handler **handlers);
INTERNAL void signals_after_fork(void);
// signals_block_all returns the thread's mask, in which bit n-1 is signal n.
INTERNAL uint64_t signals_block_all(void);
INTERNAL void signals_mask(int how, uint64_t signals);
// signals_stay_blocked comes before Go's runtime meets a thread, with all signals blocked.
INTERNAL void signals_stay_blocked(void);

#define SIGNAL_BIT(number) (UINT64_C(1) << ((number) - 1))
// The faults from which Go recovers.
#define FAULTS (SIGNAL_BIT(SIGSEGV) | SIGNAL_BIT(SIGBUS) | SIGNAL_BIT(SIGFPE))

static inline bool is_handler(const struct sigaction *action)
{
	return action->sa_handler != SIG_DFL && action->sa_handler != SIG_IGN;
}

// threads.c

// thread_introduce calls verbena_greet. All signals are blocked, and stay so.
INTERNAL void thread_introduce(__typeof__(verbena_greet) *greet);
INTERNAL void threads_before_load(void);
INTERNAL void threads_after_fork(void);
// threads_of_engine returns how many threads Go's runtime has started and not ended.
INTERNAL unsigned threads_of_engine(void);

// exit.c

// exit_arm takes the socket of verbena_settle.
INTERNAL void exit_arm(int socket);
INTERNAL void exit_after_fork(void);
// exit_thread_ends is called by a thread of the program that is about to end.
INTERNAL void exit_thread_ends(void);
// exit_hold_back delays the calling thread if another is ending the process.
INTERNAL void exit_hold_back(void);

// descriptors.c

INTERNAL extern struct descriptor_guard descriptor_guard;
INTERNAL bool descriptor_is_engines(int fd);
INTERNAL void descriptors_after_fork(void);

#endif
