package main

import "time"

// Path is what lies between the senders and the receiver. Rate, loss and reordering are
// those of the data's direction.
type Path struct {
	Mbits     int // 0 for no limit
	Queue     int // bytes
	RTT       time.Duration
	Loss      float64
	Reordered float64 // the share of packets that come reorderDelay late
}

const reorderDelay = time.Millisecond

// row is one scene. Each kind of traffic gets it afresh.
type row struct {
	name, title string
	Path
	mib     int // to move, in all
	senders int // processes, each with an address of its own; 1 if 0
	flows   int // QPs or connections of each; 1 if 0
	// shared runs the device's traffic beside a TCP flow, until one has moved mib.
	shared bool
}

const ms = time.Millisecond

var rows = []row{
	{name: "queue", title: "200 Mbit/s, 1 ms, a 20 ms queue", Path: Path{Mbits: 200, Queue: 500e3, RTT: ms}, mib: 48},
	{name: "loss", title: "200 Mbit/s, 5 ms, 0.1% loss", Path: Path{Mbits: 200, Queue: 500e3, RTT: 5 * ms, Loss: 0.001}, mib: 64},
	{name: "reorder", title: "200 Mbit/s, 1 ms, 1% reordered", Path: Path{Mbits: 200, Queue: 500e3, RTT: ms, Reordered: 0.01}, mib: 48},
	{name: "100mbit", title: "100 Mbit/s, a 5 ms queue", Path: Path{Mbits: 100, Queue: 64 << 10}, mib: 24},
	{name: "1gbit", title: "1 Gbit/s, a 2 ms queue", Path: Path{Mbits: 1000, Queue: 256 << 10}, mib: 192},
	{name: "incast", title: "16 senders into 1 Gbit/s, a 4 ms queue", Path: Path{Mbits: 1000, Queue: 512 << 10}, mib: 192, senders: 16},
	{name: "long", title: "500 Mbit/s, 20 ms, a 20 ms queue", Path: Path{Mbits: 500, Queue: 1250e3, RTT: 20 * ms}, mib: 192},
	{name: "long-unlimited", title: "20 ms, as fast as the relay goes", Path: Path{RTT: 20 * ms}, mib: 256},
	{name: "slow", title: "5 Mbit/s, an 8 MiB queue, 8 flows", Path: Path{Mbits: 5, Queue: 8 << 20}, mib: 2, flows: 8},
	{name: "port", title: "200 Mbit/s, a 128 KiB queue", Path: Path{Mbits: 200, Queue: 128 << 10}, mib: 48},
	{name: "port-12", title: "200 Mbit/s, a 128 KiB queue, 12 flows", Path: Path{Mbits: 200, Queue: 128 << 10}, mib: 48, flows: 12},

	{name: "share-deep", title: "200 Mbit/s, 1 ms, a 20 ms queue", Path: Path{Mbits: 200, Queue: 500e3, RTT: ms}, mib: 128, shared: true},
	{name: "share-shallow", title: "200 Mbit/s, a 128 KiB queue", Path: Path{Mbits: 200, Queue: 128 << 10}, mib: 32, shared: true},
}

// The kinds of traffic. Any other is TCP, with the congestion control of that name.
const (
	writes  = "write"
	reads   = "read"
	streams = "rsocket"
	reno    = "reno"
)

var deviceKinds = []string{writes, reads, streams}
