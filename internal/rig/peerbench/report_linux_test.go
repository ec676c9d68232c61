package main

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestParse(t *testing.T) {
	for _, c := range []struct {
		probe probe
		out   string
		us    float64
	}{
		{probe{tool: verbenaPerf}, `{"mean_us": 7.5, "p50_us": 7}`, 7.5},
		{probe{tool: verbenaPerf}, `{"gb_per_s": 1, "mmsg_per_s": 4}`, 0.25},
		{probe{tool: ucxPerftest}, "iterations,50.0_percentile_lat,avg_lat,overall_lat,avg_bw,overall_bw,avg_mr,overall_mr\n15000,12.1,12.6,12.5,0.6,0.6,79000,80000\n", 12.5},
		{probe{tool: fiPingpong}, "bytes #sent #ack total time MB/sec usec/xfer Mxfers/sec\n1m 25 =25 50m 0.30s 174.76 6000.00 0.00\n", 6000},
		{probe{tool: perftest, test: "ib_send_lat"}, "2.500000\n", 2.5},
		{probe{tool: perftest, test: "ib_write_bw"}, "0.200000\n", 5},
	} {
		us, err := c.probe.parse([]byte(c.out))
		require.NoError(t, err)
		assert.InDelta(t, c.us, us, 1e-9)
		_, err = c.probe.parse([]byte("no such device\n"))
		require.ErrorContains(t, err, "no figure")
	}
}

func TestASmallRatioKeepsItsDigits(t *testing.T) {
	for value, want := range map[float64]string{16: "16.00", 0.5: "0.50", 0.081: "0.081", 0.00042: "0.00042"} {
		assert.Equal(t, want, ratio(value))
	}
}

func TestTableTakesTheBetterPeerAndShowsLosses(t *testing.T) {
	rows := allRows()[:3]
	lat, rate := rows[0], rows[1]
	bw := rows[2]
	var out strings.Builder
	printTable(&out, rows, samples{
		lat.ours: {9, 6, 7}, lat.peers[0]: {14}, lat.peers[1]: {10},
		rate.ours: {2}, rate.peers[0]: {8}, rate.peers[1]: {10},
		bw.ours: {32}, bw.peers[0]: {32},
	})
	assert.Equal(t, []string{
		"| udp/send-lat/8 | µs | 7.00 (6.00–9.00) | 10.0 (10.0–10.0) | UCX, tuned TCP, `tag_lat` | 0.70 | ≤ 0.8 | met |",
		"| udp/send-rate/8 | Mmsg/s | 0.500 (0.500–0.500) | 0.125 (0.125–0.125) | UCX, TCP, `tag_bw` | 4.00 | ≥ 8 | **missed** |",
		"| udp/write-bw/64K | GB/s | 2.05 (2.05–2.05) | failed | UCX, tuned TCP, `tag_bw` |  | ≥ 0.85, aim 1 | **not measured** |",
		"",
	}, strings.Split(out.String(), "\n")[2:])
}

func TestAGoalInMicrosecondsJudgesTheDifference(t *testing.T) {
	r := row{name: "r", unit: latency, ours: probe{label: "C"}, peers: []probe{{label: "Go"}}, excess: 1}
	for us, want := range map[float64]string{1.4: "≤ 1 µs more | met", 1.6: "≤ 1 µs more | **missed**"} {
		var out strings.Builder
		printTable(&out, []row{r}, samples{r.ours: {us}, r.peers[0]: {0.5}})
		assert.Contains(t, out.String(), want)
	}
}
