package plugin_test

import (
	"slices"
	"testing"
	"time"

	"github.com/verbena/verbena/drivers/rxe"
	"github.com/verbena/verbena/verbs"
)

// postWrites posts count writes of size bytes, of which the last is signaled.
func (l *loop) postWrites(size, count int) error {
	var wrs [batch]verbs.SendWR
	sgl := []verbs.SGE{l.from.Slice(0, size)}
	for i := range count {
		wrs[i] = verbs.SendWR{Op: verbs.OpWrite, Flags: verbs.Unsignaled, SGL: sgl, Remote: l.to.Remote()}
	}
	wrs[count-1].Flags = 0
	return errorOf(l.a.PostSend(wrs[:count]...))
}

func (l *loop) write() error {
	if _, err := l.a.PostSend(verbs.SendWR{Op: verbs.OpWrite, SGL: []verbs.SGE{l.from.Slice(0, 8)}, Remote: l.to.Remote()}); err != nil {
		return err
	}
	return l.spin(1)
}

const batch, batches = 16, 32

// warmUp outlasts the few milliseconds for which a plugin that slept is slower.
const warmUp = 10 * time.Millisecond

// stream writes batches of 64 KiB messages, with window batches in flight.
func (l *loop) stream(window int) error {
	for i := range batches {
		if i >= window {
			if err := l.spin(1); err != nil {
				return err
			}
		}
		if err := l.postWrites(regionSize, batch); err != nil {
			return err
		}
	}
	return l.spin(window)
}

// BenchmarkPlugin compares the userspace device in a plugin with the same device
// in process, with both QPs on it. Each iteration times every operation on both in
// turn, so that noise hits them alike, and the figures are medians. A write is one
// post and its completion, and a send is two of each.
func BenchmarkPlugin(b *testing.B) {
	near := newLoop(b, must(rxe.Driver().Open(b.Context(), ""))(b), verbs.QPConfig{})
	far := newLoop(b, loadRXE(b).open(b, "plugin:"), verbs.QPConfig{})
	call := probe(b, far.dev).Calls

	samples := map[string][]float64{}
	measure := func(name string, repeats int, op func() error) {
		run := func() {
			if err := op(); err != nil {
				b.Fatal(err)
			}
		}
		for start := time.Now(); time.Since(start) < warmUp; {
			run()
		}
		start := time.Now()
		for range repeats {
			run()
		}
		samples[name] = append(samples[name], float64(time.Since(start).Nanoseconds())/float64(repeats))
	}
	for b.Loop() {
		for side, l := range map[string]*loop{"in-process": near, "plugin": far} {
			measure("write-"+side, 2000, l.write)
			measure("send-"+side, 2000, l.send)
			measure("64K-"+side, 10, func() error { return l.stream(4) })
			measure("64K-stop-and-wait-"+side, 10, func() error { return l.stream(1) })
		}
		measure("call", 50, func() error { return errorOf(call()) })
	}

	median := func(name string) float64 {
		slices.Sort(samples[name])
		return samples[name][len(samples[name])/2]
	}
	b.ReportMetric(0, "ns/op")
	for _, op := range []string{"write", "send"} {
		extra := median(op+"-plugin") - median(op+"-in-process")
		b.ReportMetric(median(op+"-in-process"), op+"-in-process-ns")
		b.ReportMetric(extra, op+"-extra-ns")
		b.ReportMetric(median("call")/extra, "grpc/"+op+"-extra")
	}
	b.ReportMetric(median("call"), "grpc-call-ns")
	for _, op := range []string{"64K", "64K-stop-and-wait"} {
		b.ReportMetric(batches*batch*regionSize/median(op+"-in-process"), op+"-in-process-GB/s")
		b.ReportMetric(median(op+"-in-process")/median(op+"-plugin"), op+"-plugin/in-process")
	}
	b.ReportMetric(testing.AllocsPerRun(1000, func() { _ = far.send() }), "allocs/send")
}
