//go:build ctools && linux

package cprograms

import (
	"fmt"
	"regexp"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
)

// Each test runs on each transport that it has, and with each of -R, -e and -b that it
// takes. A run costs half a second, in which perftest times the processor's clock, so
// the options are spread over the transports.
var perftests = []struct{ device, line string }{
	{sharedMemory, "ib_send_lat -c RC -R"},
	{sharedMemory, "ib_send_lat -c RC -e -x 3"},
	{udp, "ib_send_lat -c UC -e"},
	{udp, "ib_send_lat -c UD -R"},
	{udp, "ib_send_lat -c XRC"},
	{udp, "ib_send_lat -c RC --use-srq"},
	{udp, "ib_send_bw -c RC -R -e"},
	{sharedMemory, "ib_send_bw -c RC -b --use-srq"},
	{udp, "ib_send_bw -c UC -b"},
	{udp, "ib_send_bw -c UD -e -x 3"},
	{sharedMemory, "ib_send_bw -c XRC -b"},

	{sharedMemory, "ib_write_lat -c RC -R"},
	{udp, "ib_write_lat -c UC -x 3"},
	{udp, "ib_write_lat -c XRC"},
	{sharedMemory, "ib_write_bw -c RC -R -b"},
	{udp, "ib_write_bw -c RC -q 4 -x 3"},
	{udp, "ib_write_bw -c UC -b"},
	{sharedMemory, "ib_write_bw -c XRC"},

	{udp, "ib_read_lat -c RC -R -e"},
	{sharedMemory, "ib_read_lat -c XRC -x 3"},
	{sharedMemory, "ib_read_bw -c RC -R -b"},
	{udp, "ib_read_bw -c XRC -e"},

	{sharedMemory, "ib_atomic_lat -c RC -R -e -A FETCH_AND_ADD"},
	{udp, "ib_atomic_lat -c XRC -A CMP_AND_SWAP"},
	{udp, "ib_atomic_bw -c RC -R -b -A CMP_AND_SWAP"},
	{sharedMemory, "ib_atomic_bw -c XRC -e -x 3 -A FETCH_AND_ADD"},
}

func TestPackagedPerftest(t *testing.T) {
	t.Parallel()
	for _, c := range perftests {
		t.Run(c.line+" on "+c.device, func(t *testing.T) {
			t.Parallel()
			port := freePort(t)
			ready, withCM := listensOnTCP(port), "OFF"
			if strings.Contains(c.line, " -R") {
				ready, withCM = holdsCMPort(port), "ON"
			}
			// Without -F it fails if it was preempted while it timed the clock.
			p := packaged(c.device, "%s -F -n %d -p %s", c.line, exchanges, port)
			_, output := pair(t, p, ready, p.to("127.0.0.1"))

			transport := regexp.MustCompile(`-c (\w+)`).FindStringSubmatch(c.line)[1]
			assert.Regexp(t, `Device +: rxe_user\n`, output)
			assert.Regexp(t, `Connection type : `+transport+`\s`, output)
			assert.Regexp(t, `rdma_cm QPs\s+: `+withCM, output)
			assert.Regexp(t, fmt.Sprintf(`#iterations.*\n \d+ +(%d|%d) `, exchanges, 4*exchanges), output)
		})
	}
}

// perftest waits for every message, so it never ends if one is lost. The socket is that
// of a host with Linux's default limit, and holds a small part of the stream. All the
// receives are posted before it starts.
func TestPackagedPerftestLosesNoUnreliableMessage(t *testing.T) {
	t.Parallel()
	for _, options := range []string{"-c UC", "-c UC -b", "-c UC -b -e", "-c UD -b"} {
		t.Run(options, func(t *testing.T) {
			t.Parallel()
			port := freePort(t)
			p := packaged("rxe:rcvbuf=425984", "ib_send_bw %s -F -n 500 -p %s", options, port)
			_, output := pair(t, p, listensOnTCP(port), p.to("127.0.0.1"))
			assert.Regexp(t, `#iterations.*\n \d+ +500 `, output)
		})
	}
}
