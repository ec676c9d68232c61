//go:build ctools && linux

package cprograms

import "testing"

func TestLibrdmacmBehavesAsOnTheKernel(t *testing.T) {
	t.Parallel()
	checks := compile(t, "cm_checks.c")
	for _, name := range []string{
		"nonblocking", "signals", "closed-under-a-waiter", "close", "number-reused", "bad-addresses", "fork", "killed-peer", "route",
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			command(checks, name).run(t)
		})
	}
}

// A struct ibv_ah_attr has no UDP port, and these devices each have their own.
func TestLibrdmacmReachesAPeerOnAnotherUDPPort(t *testing.T) {
	t.Parallel()
	checks, port := compile(t, "cm_checks.c"), freePort(t)
	server := program{args: []string{checks, "echo", port}, device: "rxe:port=0,path=udp"}
	client := program{args: []string{checks, "ask", port}, device: "rxe:path=udp"}
	pair(t, server, prints("listening"), client)
}
