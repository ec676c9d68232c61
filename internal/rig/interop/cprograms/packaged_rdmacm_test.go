//go:build ctools && linux

package cprograms

import (
	"testing"

	"github.com/stretchr/testify/assert"
)

func TestPackagedRping(t *testing.T) {
	t.Parallel()
	overEachPath(t, func(t *testing.T, device string) {
		const line = "rping %s -a 127.0.0.1 -p %s -C 10 -S 9000 -V -v"
		port := freePort(t)
		server, client := pair(t, packaged(device, line, "-s", port), holdsCMPort(port), packaged(device, line, "-c", port))
		assert.Contains(t, server, "server ping data: rdma-ping-9: JKLM")
		assert.Contains(t, client, "ping data: rdma-ping-9: JKLM")
	})
}

func TestPackagedUcmatose(t *testing.T) {
	t.Parallel()
	overEachPath(t, func(t *testing.T, device string) {
		// -m moves the IDs to another event channel.
		const line = "ucmatose -c 4 -C 5 -m -p %s %s"
		port := freePort(t)
		server, client := pair(t, packaged(device, line, port, ""), holdsCMPort(port), packaged(device, line, port, "-s 127.0.0.1"))
		for _, output := range []string{server, client} {
			assert.Contains(t, output, "data transfers complete\n")
			assert.Contains(t, output, "return status 0\n")
		}
	})
}

func TestPackagedRstream(t *testing.T) {
	t.Parallel()
	overEachPath(t, func(t *testing.T, device string) {
		// -T v checks the data. "-T s" would be TCP.
		const line = "rstream -T v -S 70000 -C 5 -I 2 -p %s %s"
		port := freePort(t)
		server, client := pair(t, packaged(device, line, port, ""), holdsCMPort(port), packaged(device, line, port, "-s 127.0.0.1"))
		for _, output := range []string{server, client} {
			assert.Regexp(t, `custom +68k +5 +2 +1.3m `, output)
			assert.NotContains(t, output, "verification failed")
		}
	})
}

func TestPackagedFio(t *testing.T) {
	t.Parallel()
	for verb, device := range map[string]string{"write": sharedMemory, "read": udp, "send": udp} {
		t.Run(verb, func(t *testing.T) {
			t.Parallel()
			// Always the system's: conda-forge's has no rdma engine.
			const line = "/usr/bin/fio --name=job --ioengine=rdma --port=%s --bs=64k --size=2m %s"
			port := freePort(t)
			_, client := pair(t,
				packaged(device, line, port, "--rw=read --iodepth=16"), holdsCMPort(port),
				packaged(device, line, port, "--rw=write --iodepth=1 --hostname=127.0.0.1 --verb="+verb))
			assert.Contains(t, client, "err= 0")
			assert.Contains(t, client, "io=2048KiB")
		})
	}
}
