//go:build lab && linux

package cm

import (
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/verbena/verbena/internal/rig/lab"
)

// Linux would make 1 of a 0, which is 8 µs.
func TestAnEndlessTimeoutReachesLinuxAsTheLongest(t *testing.T) {
	g := newer(t)
	at := side{addr: g.IPv4}.newAddress().String()
	server := g.Start(t, plain(peer(t), "tell-timeout", at))
	server.Await(t, "listening")
	lab.Host().Start(t, plain(peer(t), "dial-endless", at))
	assert.Contains(t, server.Success(t), "timeout: 31\n")
}
