package plugin_test

import (
	"slices"
	"testing"
	"time"

	"github.com/verbena/verbena/drivers/rxe"
	"github.com/verbena/verbena/verbs"
)

// write posts count writes of size bytes, and polls the last one's completion.
func (l *loop) write(size, count int) error {
	var wrs [16]verbs.SendWR
	sgl := []verbs.SGE{l.from.Slice(0, size)}
	for i := range count {
		wrs[i] = verbs.SendWR{Op: verbs.OpWrite, Flags: verbs.Unsignaled, SGL: sgl, Remote: l.to.Remote()}
	}
	wrs[count-1].Flags = 0
	if _, err := l.a.PostSend(wrs[:count]...); err != nil {
		return err
	}
	return l.spin(1)
}

// BenchmarkPlugin compares the userspace device in a plugin with the same device
// in process, with both QPs on it. Each iteration times every operation on both in
// turn, so that noise hits them alike, and the figures are medians.
func BenchmarkPlugin(b *testing.B) {
	near := newLoop(b, must(rxe.Driver().Open(b.Context(), ""))(b), verbs.QPConfig{})
	far := newLoop(b, loadRXE(b).open(b, "plugin:"), verbs.QPConfig{})
	call := probe(b, far.dev).Calls

	samples := map[string][]float64{}
	measure := func(name string, repeats int, op func() error) {
		var start time.Time
		for i := -repeats / 10; i < repeats; i++ { // the first tenth warms up
			if i == 0 {
				start = time.Now()
			}
			if err := op(); err != nil {
				b.Fatal(err)
			}
		}
		samples[name] = append(samples[name], float64(time.Since(start).Nanoseconds())/float64(repeats))
	}
	for b.Loop() {
		for side, l := range map[string]*loop{"in-process": near, "plugin": far} {
			measure("write-"+side, 2000, func() error { return l.write(8, 1) })
			measure("send-"+side, 2000, l.send)
			measure("bulk-"+side, 100, func() error { return l.write(regionSize, 16) })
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
	b.ReportMetric(16*regionSize/median("bulk-in-process"), "64K-in-process-GB/s")
	b.ReportMetric(median("bulk-in-process")/median("bulk-plugin"), "64K-plugin/in-process")
	b.ReportMetric(testing.AllocsPerRun(1000, func() { _ = far.send() }), "allocs/send")
}
