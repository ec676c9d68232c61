//go:build ibverbs && cgo && linux && (amd64 || arm64)

package mlx_test

import (
	"encoding/binary"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"
	"testing"
	"time"
	"unsafe"

	"github.com/stretchr/testify/require"

	_ "github.com/verbena/verbena/drivers/ibverbs"
	"github.com/verbena/verbena/drivers/mlx/internal/model"
	"github.com/verbena/verbena/drivers/mlx/internal/peer"
	"github.com/verbena/verbena/internal/rig/fakekernel"
	"github.com/verbena/verbena/registry"
	"github.com/verbena/verbena/verbs"
	"github.com/verbena/verbena/verbs/driver"
)

var works = []struct {
	name string
	peer.Work
}{
	{"send", peer.Work{Op: driver.OpSend, Batch: 1, Tail: 0x0a << 56, Step: 1}},
	{"write-inline-32", peer.Work{Op: driver.OpWrite, Inline: 32, Batch: 1, Tail: 0x08 << 56, Step: 2}},
	{"16-writes", peer.Work{Op: driver.OpWrite, Batch: 16, Tail: 0x08 << 56, Step: 1}},
	{"receive", peer.Work{Receive: true, Batch: 1, Tail: 2 << 4, Step: 1}},
}

// BenchmarkPostPoll times a post and the poll of its completions in five ways:
// the driver's own table; libmlx5 from C, with its locks and without; and package
// verbs on this driver and on drivers/ibverbs. All five run in one process on
// rings and doorbells of ordinary memory, and each writes its CQEs with one store.
// They take turns, and each figure is the fastest of its turns.
func BenchmarkPostPoll(b *testing.B) {
	for i, work := range works {
		b.Run(work.name, func(b *testing.B) {
			best := map[string]float64{}
			for b.Loop() {
				for unit, value := range contest(b, i, 200) {
					if old, ok := best[unit]; !ok || value < old {
						best[unit] = value
					}
				}
			}
			for unit, value := range best {
				b.ReportMetric(value, unit)
			}
			b.ReportMetric(0, "ns/op") // hides the time of the whole contest
			b.ReportMetric(best["table-ns"]/best["libmlx5-ns"], "table/libmlx5")
			b.ReportMetric(best["verbs-ns"]/best["ibverbs-ns"], "verbs/ibverbs")
		})
	}
}

// The body of the benchmark is a test, so that it cannot rot.
func TestEveryWayOfPostingAndPollingWorks(t *testing.T) {
	if fakekernel.Inside() {
		compete(t)
		return
	}
	for i := range works {
		figures := contest(t, i, 1)
		require.Len(t, figures, 7)
		require.Zero(t, figures["table-allocs"]+figures["verbs-allocs"])
	}
}

func contest(t testing.TB, work, turns int) map[string]float64 {
	ringFile := filepath.Join(t.TempDir(), "ring")
	device := newDevice(t, model.Config{Mode: model.Plain, CreatedCQ: func(addr uint64, entries int) {
		if err := os.WriteFile(ringFile, fmt.Append(nil, addr, entries), 0o600); err != nil {
			t.Error(err)
		}
	}})
	cmd := exec.CommandContext(t.Context(), "/proc/self/exe", "-test.run=^TestEveryWayOfPostingAndPollingWorks$")
	cmd.Env = append(cmd.Environ(), "RING="+ringFile, fmt.Sprint("WORK=", work), fmt.Sprint("TURNS=", turns), "GORACE=atexit_sleep_ms=0")
	figures := map[string]float64{}
	for line := range strings.Lines(device.Run(cmd)) {
		if f := strings.Fields(line); len(f) == 3 && f[0] == "figure" {
			figures[f[1]] = must(strconv.ParseFloat(f[2], 64))
		}
	}
	return figures
}

const benchDepth, benchInline, roundsPerTurn = 64, 32, 2048

func compete(t *testing.T) {
	work := works[must(strconv.Atoi(os.Getenv("WORK")))].Work
	ways := map[string]func(rounds int){
		"table":            throughTable(t, work),
		"libmlx5":          throughLibmlx5(t, work, false),
		"libmlx5-lockless": throughLibmlx5(t, work, true),
		"verbs":            throughVerbs(t, work, deviceName),
		"ibverbs":          throughVerbs(t, work, "ibverbs:"+model.Name),
	}
	best := map[string]time.Duration{}
	for range must(strconv.Atoi(os.Getenv("TURNS"))) {
		for name, run := range ways {
			start := time.Now()
			run(roundsPerTurn)
			if took := time.Since(start); best[name] == 0 || took < best[name] {
				best[name] = took
			}
		}
	}
	for name, took := range best {
		fmt.Printf("figure %s-ns %f\n", name, float64(took)/roundsPerTurn)
	}
	for _, name := range []string{"table", "verbs"} {
		fmt.Printf("figure %s-allocs %f\n", name, testing.AllocsPerRun(1000, func() { ways[name](1) }))
	}
}

// completer plays the device on the ring of a CQ, as the loop in C does.
type completer struct {
	peer.Work
	addr              uint64
	entries           uint32
	produced, counter uint32
}

// newestCQ returns the completer of the CQ that was created last.
func newestCQ(work peer.Work) *completer {
	c := &completer{Work: work}
	must(fmt.Sscan(string(must(os.ReadFile(os.Getenv("RING")))), &c.addr, &c.entries))
	return c
}

func (c *completer) complete() {
	ring := *(*unsafe.Pointer)(unsafe.Pointer(&c.addr)) // outside the Go heap
	for range c.Batch {
		tail := c.Tail | uint64(c.counter&0xffff)<<16
		if c.produced&c.entries != 0 {
			tail |= 1
		}
		binary.BigEndian.PutUint64((*[8]byte)(unsafe.Add(ring, c.produced&(c.entries-1)*64+56))[:], tail)
		c.produced, c.counter = c.produced+1, c.counter+c.Step
	}
}

func throughLibmlx5(t *testing.T, work peer.Work, lockless bool) func(int) {
	p := must(peer.Open(lockless, benchDepth, benchInline))
	cq := newestCQ(work)
	return func(rounds int) { require.NoError(t, p.Run(cq.addr, cq.entries, work, rounds)) }
}

func throughTable(t *testing.T, work peer.Work) func(int) {
	d := openTable(t)
	cq := must(d.CreateCQ(d.hca, driver.CQConfig{Depth: benchDepth}))
	qp := must(d.CreateQP(d.pd, driver.QPConfig{
		Type: driver.RC, SendCQ: cq.Handle, RecvCQ: cq.Handle,
		Cap: driver.QPCap{SendDepth: benchDepth, RecvDepth: benchDepth, SendSGE: 1, RecvSGE: 1, Inline: benchInline},
	}))
	d.start(qp, driver.RC, qp.Num)
	device, sgl := newestCQ(work), []driver.SGE{{Addr: 0x1000, Length: 64, LKey: 0x1234}}
	sends, recvs, wcs := make([]driver.SendWR, work.Batch), make([]driver.RecvWR, work.Batch), make([]driver.WC, work.Batch)
	for i := range sends {
		recvs[i] = driver.RecvWR{ID: uint64(i + 1), SGL: sgl}
		sends[i] = driver.SendWR{ID: uint64(i + 1), Op: work.Op, Flags: driver.FlagSignaled, SGL: sgl, RemoteAddr: 0x1000, RKey: 0x5678}
		if work.Inline > 0 {
			sends[i].SGL, sends[i].Inline, sends[i].Flags = nil, make([]byte, work.Inline), driver.FlagSignaled|driver.FlagInline
		}
	}
	return func(rounds int) {
		for range rounds {
			var err error
			if work.Receive {
				_, err = qp.PostRecv(recvs)
			} else {
				_, err = qp.PostSend(sends)
			}
			device.complete()
			if n, _ := cq.Poll(wcs); err != nil || n != work.Batch || wcs[n-1].ID != uint64(n) || wcs[0].Status != 0 {
				t.Fatal(err, n, wcs)
			}
		}
	}
}

func throughVerbs(t *testing.T, work peer.Work, name string) func(int) {
	hca := openVerbs(t, name)
	cq := must(hca.CreateCQ(verbs.CQConfig{Depth: benchDepth}))
	qp := must(must(hca.AllocPD()).CreateQP(verbs.QPConfig{
		SendCQ: cq, SendDepth: benchDepth, RecvDepth: benchDepth, SendSGE: 1, RecvSGE: 1, Inline: benchInline,
	}))
	require.NoError(t, qp.Connect(qp.Endpoint()))
	device, sgl := newestCQ(work), []verbs.SGE{{Addr: 0x1000, Length: 64, LKey: 0x1234}}
	sends, recvs, wcs := make([]verbs.SendWR, work.Batch), make([]verbs.RecvWR, work.Batch), make([]verbs.WC, work.Batch)
	for i := range sends {
		recvs[i] = verbs.RecvWR{ID: uint64(i + 1), SGL: sgl}
		sends[i] = verbs.SendWR{ID: uint64(i + 1), Op: work.Op, SGL: sgl, Remote: verbs.RemoteBuffer{Addr: 0x1000, RKey: 0x5678}}
		if work.Inline > 0 {
			sends[i].SGL, sends[i].Inline = nil, make([]byte, work.Inline)
		}
	}
	return func(rounds int) {
		for range rounds {
			var err error
			if work.Receive {
				_, err = qp.PostRecv(recvs...)
			} else {
				_, err = qp.PostSend(sends...)
			}
			device.complete()
			if n, _ := cq.Poll(wcs); err != nil || n != work.Batch || wcs[n-1].ID != uint64(n) || wcs[0].Status != 0 {
				t.Fatal(err, n, wcs)
			}
		}
	}
}

func TestLibibverbsRanksFirst(t *testing.T) {
	if !onModel(t, model.Config{}) {
		return
	}
	for name, want := range map[string]string{"": "ibverbs", "hardware": "ibverbs", model.Name: "ibverbs", deviceName: "mlx"} {
		t.Setenv("VERBENA_DEVICE", "")
		device := must(registry.Open(t.Context(), name))
		require.Equal(t, want, device.Info().Driver, "%q", name)
		require.NoError(t, device.Close())
	}
}
