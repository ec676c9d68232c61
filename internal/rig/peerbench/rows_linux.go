package main

import "fmt"

const (
	kib = 1 << 10
	mib = 1 << 20
)

// A unit turns microseconds a message into what a row shows.
type unit string

const (
	latency   unit = "µs" // lower is better
	rate      unit = "Mmsg/s"
	bandwidth unit = "GB/s"
)

func (u unit) of(us float64, size int) float64 {
	switch u {
	case latency:
		return us
	case rate:
		return 1 / us
	default:
		return float64(size) / us / 1e3
	}
}

// A row compares one of our figures with the best of some others, if it has any.
type row struct {
	name  string
	unit  unit
	ours  probe
	peers []probe
	goal  float64 // for ours divided by theirs, or for ours alone; 0 if there is none
}

// A probe is one way to measure the time that a message takes.
type probe struct {
	tool   tool
	label  string
	config string // a device, UCX's transports or libfabric's provider
	env    string // separated by spaces
	test   string
	size   int
	count  int // of a peer's messages
	qps    int

	oneCore, events bool
}

func (p probe) String() string { return fmt.Sprint(p.label, ", ", p.test, ", ", p.size, " B") }

func allRows() []row {
	const udp, shm = "rxe:path=udp", "rxe:"
	ours := func(device, test string, size int) probe {
		return probe{tool: verbenaPerf, label: "Verbena " + device, config: device, test: test, size: size, qps: 1}
	}
	// Larger segments help UCX over TCP at some sizes and hurt it at others.
	ucxTCP := func(test string, size, count int) []probe {
		plain := probe{tool: ucxPerftest, label: "UCX, TCP", config: "tcp", test: test, size: size, count: count}
		tuned := plain
		tuned.label, tuned.env = "UCX, tuned TCP", "UCX_RNDV_THRESH=256k UCX_TCP_TX_SEG_SIZE=128k UCX_TCP_RX_SEG_SIZE=256k"
		return []probe{plain, tuned}
	}
	ucxShm := func(test string, size, count int) []probe {
		return []probe{{tool: ucxPerftest, label: "UCX, shared memory", config: "posix,sysv,cma", test: test, size: size, count: count}}
	}
	rxd := []probe{{tool: fiPingpong, label: "libfabric", config: "udp;ofi_rxd", test: "udp;ofi_rxd", size: mib, count: 25}}
	manyQPs := func(name, device string) row {
		one, many := ours(device, "send-rate", 8), ours(device, "send-rate", 8)
		many.label, many.qps = many.label+", 1,000 QPs", 1000
		return row{name, rate, many, []probe{one}, 0.5}
	}
	oneCore := func(name, device string, events bool) row {
		p := ours(device, "send-lat", 8)
		p.label, p.oneCore, p.events = p.label+", one core", true, events
		return row{name, latency, p, nil, 100}
	}
	floor := []probe{{tool: systemCalls, label: "Bare UDP", test: "sendto", size: 8, count: 20_000}}
	// UCX's puts over TCP wait for ucx_perftest's idle target, which would time
	// the tool. So our writes over UDP stand beside its sends.
	return []row{
		{"udp/send-lat/8", latency, ours(udp, "send-lat", 8), ucxTCP("tag_lat", 8, 15_000), 0.75},
		{"udp/send-rate/8", rate, ours(udp, "send-rate", 8), ucxTCP("tag_bw", 8, 60_000), 8},
		{"udp/write-bw/64K", bandwidth, ours(udp, "write-bw", 64*kib), ucxTCP("tag_bw", 64*kib, 10_000), 0.7},
		{"udp/write-bw/1M", bandwidth, ours(udp, "write-bw", mib), ucxTCP("tag_bw", mib, 1000), 0.7},
		{"udp/write-bw/1M/libfabric", bandwidth, ours(udp, "write-bw", mib), rxd, 5},
		{"udp/send-lat/8/floor", latency, ours(udp, "send-lat", 8), floor, 0},
		{"udp/write-bw/1M/1%-loss", bandwidth, ours(udp+",loss=0.01", "write-bw", mib), []probe{ours(udp, "write-bw", mib)}, 0.25},
		manyQPs("udp/send-rate/8/1000-qps", udp),
		oneCore("udp/send-lat/8/one-core", udp, false),
		oneCore("udp/send-lat/8/one-core/wait", udp, true),
		{"shm/send-lat/8", latency, ours(shm, "send-lat", 8), ucxShm("tag_lat", 8, 500_000), 1},
		{"shm/send-rate/8", rate, ours(shm, "send-rate", 8), ucxShm("tag_bw", 8, 3_000_000), 1.5},
		{"shm/send-bw/64K", bandwidth, ours(shm, "send-bw", 64*kib), ucxShm("tag_bw", 64*kib, 25_000), 1.2},
		{"shm/send-bw/1M", bandwidth, ours(shm, "send-bw", mib), ucxShm("tag_bw", mib, 1500), 1},
		{"shm/write-bw/64K", bandwidth, ours(shm, "write-bw", 64*kib), ucxShm("ucp_put_bw", 64*kib, 100_000), 0.9},
		{"shm/write-bw/1M", bandwidth, ours(shm, "write-bw", mib), ucxShm("ucp_put_bw", mib, 5000), 0.9},
		manyQPs("shm/send-rate/8/1000-qps", shm),
		oneCore("shm/send-lat/8/one-core", shm, false),
		oneCore("shm/send-lat/8/one-core/wait", shm, true),
	}
}
