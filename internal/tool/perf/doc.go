// Package perf measures latency, bandwidth and message rate between two ends,
// on any device, through the public verbs API.
//
// The client chooses the tests. For each it sends a request over a control
// stream, and both ends make queue pairs and buffers afresh:
//
//	client := perf.NewClient(ctx, hca, conn, source) // the other end calls Serve
//	defer client.Close()
//	result, err := client.Measure(perf.Config{Test: perf.WriteBW, Size: 1 << 20, Duration: time.Second})
package perf
