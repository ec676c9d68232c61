//go:build ctools && linux

package cprograms

import (
	"strings"
	"syscall"
	"testing"

	"github.com/stretchr/testify/assert"
)

// scenario returns one of those in a file of testdata/process.
func scenario(t *testing.T, file, name string, env ...string) program {
	t.Helper()
	return program{args: []string{compile(t, "process/"+file), name}, env: env}
}

// runScenarios requires that each succeeds and prints nothing.
func runScenarios(t *testing.T, file string, names ...string) {
	t.Helper()
	for _, name := range names {
		t.Run(name, func(t *testing.T) { assert.Empty(t, scenario(t, file, name).run(t)) })
	}
}

func TestDeviceFiles(t *testing.T) {
	t.Parallel()
	runScenarios(t, "files.c", "agree_with_verbs", "have_status", "can_be_listed", "leave_other_files_alone")
}

func TestScriptsSeeTheDeviceFiles(t *testing.T) {
	t.Parallel()
	output := command("sh", "-ec", `
		ls /sys/class/infiniband
		ls -l /dev/infiniband | cut -c 1-10 | tail -n 2
		for port in /sys/class/infiniband/*/ports/*; do
			test -d $port
			cat $port/link_layer
			grep -rl RoCE $port/gid_attrs | wc -l
		done
		find /sys/class/infiniband_verbs -name ibdev
		ls -A $TMPDIR
	`).run(t)
	assert.Equal(t, "rxe_user\ncrw-rw-rw-\ncrw-rw-rw-\nEthernet\n4\n/sys/class/infiniband_verbs/uverbs0/ibdev\n", output)
}

func TestLoading(t *testing.T) {
	t.Parallel()
	runScenarios(t, "loading.c", "from_many_small_threads", "from_coroutines", "after_the_program_has_named_a_device")

	// The command is a Go program too, so these are set behind it.
	p := scenario(t, "loading.c", "leaves_the_process_as_it_was")
	p.args = append([]string{"env", "GOGC=1", "GODEBUG=gctrace=1,inittrace=1", "GOMEMLIMIT=nonsense"}, p.args...)
	assert.Empty(t, p.run(t))

	output := scenario(t, "loading.c", "with_little_address_space").run(t)
	assert.Regexp(t, `^verbena: .* address space.*ulimit -v\)\n$`, output)
	output = scenario(t, "loading.c", "with_all_memory_locked").run(t)
	assert.Regexp(t, `^verbena: .* mlockall .*ulimit -l\)\n$`, output)
}

func TestFork(t *testing.T) {
	t.Parallel()
	runScenarios(t, "fork.c", "generations_talk_to_their_parents", "child_exit_leaves_the_parent_working",
		"child_destroys_what_it_has_inherited", "from_any_thread_at_any_time", "daemon_outlives_its_parent",
		"child_keeps_no_port_of_its_parent")
}

func TestSignals(t *testing.T) {
	t.Parallel()
	runScenarios(t, "signals.c", "handlers_have_large_frames", "handlers_call_verbs", "handlers_jump_away",
		"handlers_exit", "sigaction_reports_what_was_set", "faults_go_to_their_owner", "sigwait_and_signalfd_get_all",
		"waits_are_interrupted_or_restarted", "waits_can_be_cancelled", "polls_can_be_cancelled", "setuid_reaches_all_threads")
}

// Clang links the sanitizer into the program, as the flags here do. It then comes before the library.
func TestThreadSanitizer(t *testing.T) {
	t.Parallel()
	sanitized := func(file, name string, flags ...string) program {
		return command(compile(t, "process/"+file, append(flags, "-fsanitize=thread")...), name)
	}
	for _, flags := range [][]string{nil, {"-static-libtsan", "-rdynamic"}} {
		for _, name := range []string{"handlers_call_verbs", "sigaction_reports_what_was_set", "faults_go_to_their_owner"} {
			assert.Empty(t, sanitized("signals.c", name, flags...).run(t), name, flags)
		}
	}
	assert.Empty(t, sanitized("fork.c", "generations_talk_to_their_parents").run(t))
	assert.Equal(t, 66, sanitized("exit.c", "has_a_race").start(t).exit(t).ExitStatus())
}

func TestAProgramDiesOfItsOwnSignal(t *testing.T) {
	t.Parallel()
	for name, want := range map[string]syscall.Signal{
		"crashes": syscall.SIGSEGV, "aborts": syscall.SIGABRT,
		"writes_to_a_broken_pipe": syscall.SIGPIPE, "is_terminated": syscall.SIGTERM,
	} {
		dying := scenario(t, "signals.c", name).start(t)
		assert.Equal(t, want, dying.exit(t).Signal(), name)
		assert.Empty(t, dying.output(), name)
	}
}

func TestPeerOfAProgramThatDoesNotCleanUp(t *testing.T) {
	t.Parallel()
	for _, name := range []string{"peers_last_send_succeeds", "peer_is_disconnected"} {
		for _, device := range []string{"rxe:", "rxe:path=udp"} {
			for _, ending := range []string{"exit", "_exit", "exec", "kill"} {
				t.Run(strings.Join([]string{name, device, ending}, " "), func(t *testing.T) {
					p := scenario(t, "exit.c", name, "ENDING="+ending)
					p.device = device
					assert.Empty(t, p.run(t))
				})
			}
		}
	}
}

func TestExit(t *testing.T) {
	t.Parallel()
	assert.Empty(t, scenario(t, "exit.c", "other_threads_see_no_failure", "ENDING=exit").run(t))
	assert.Empty(t, scenario(t, "exit.c", "other_threads_see_no_failure", "ENDING=_exit").run(t))
	assert.Equal(t, "cleaned up\n", scenario(t, "exit.c", "destructors_use_verbs").run(t))
	assert.Equal(t, "the last thread has ended\n", scenario(t, "exit.c", "last_thread_ends_the_process").run(t))
}

func TestDescriptors(t *testing.T) {
	t.Parallel()
	runScenarios(t, "descriptors.c", "closed_in_a_loop", "closed_as_a_range", "closed_from_a_number", "replaced",
		"standard_ones_closed_at_the_start")
}
