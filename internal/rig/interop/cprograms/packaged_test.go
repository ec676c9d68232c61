//go:build ctools && linux

package cprograms

import (
	"flag"
	"fmt"
	"regexp"
	"strings"
	"testing"
)

var otherRelease = flag.String("prefix", "",
	"an installation, such as a conda environment, whose programs and libraries the TestPackaged tests prefer to the system's; all users must be able to read it")

// The two ways from one userspace device to another.
const (
	sharedMemory = "rxe:"
	udp          = "rxe:path=udp"
)

// packaged returns a program that others wrote. Its command line is formed as by
// fmt.Sprintf, and split at spaces.
func packaged(device, format string, values ...any) program {
	p := program{args: strings.Fields(fmt.Sprintf(format, values...)), device: device}
	if *otherRelease != "" {
		p.env = []string{"PATH=" + *otherRelease + "/bin:/usr/bin:/bin", "LD_LIBRARY_PATH=" + *otherRelease + "/lib"}
	}
	return p
}

// to returns the client of a server that takes the same options, and a host after them.
func (p program) to(host string) program {
	p.args = append(p.args[:len(p.args):len(p.args)], host)
	return p
}

// overEachPath runs a test over shared memory and over UDP.
func overEachPath(t *testing.T, test func(t *testing.T, device string)) {
	t.Helper()
	for name, device := range map[string]string{"shared memory": sharedMemory, "UDP": udp} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			test(t, device)
		})
	}
}

// holdsCMPort holds once a userspace device has given out that port of the connection
// manager, which it announces by a Unix socket. A client on this host waits for the
// moment from there to rdma_listen.
func holdsCMPort(port string) condition {
	re := regexp.MustCompile(`@verbena-cm-\S+-` + port + `\n`)
	return condition{"bound CM port " + port, func(p *process) bool { return re.Match(p.sockets("unix")) }}
}
