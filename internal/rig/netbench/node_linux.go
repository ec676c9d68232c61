package main

import (
	"context"
	"errors"
	"net/netip"
	"sync/atomic"

	_ "github.com/verbena/verbena/drivers/rxe"
	"github.com/verbena/verbena/internal/rig/worker"
	"github.com/verbena/verbena/registry"
	"github.com/verbena/verbena/verbs"
)

const (
	messageSize = 1 << 20
	// inFlight is how many messages each QP has posted.
	inFlight = 16
)

// Node is a worker at one end of the path.
type Node struct {
	addr  netip.Addr
	hca   *verbs.Context // nil for TCP
	moved atomic.Int64   // bytes that are known to have arrived

	pd    *verbs.PD
	cq    *verbs.CQ
	mr    *verbs.MR
	qps   []*verbs.QP
	peers []verbs.RemoteBuffer // of each QP

	sockets
}

// Setup tells a Node what it is.
type Setup struct {
	Addr netip.Addr
	Kind string
}

// Open opens the device, unless the kind is TCP.
func (n *Node) Open(s Setup, _ *worker.None) error {
	n.addr = s.Addr
	if !usesDevice(s.Kind) {
		n.algorithm = s.Kind
		return nil
	}
	dev, err := registry.Open(context.Background(), "rxe:addr="+s.Addr.String())
	if err != nil {
		return err
	}
	n.hca, err = verbs.Open(dev)
	if err != nil || s.Kind == streams {
		return err
	}
	n.pd, err = n.hca.AllocPD()
	if err != nil {
		return err
	}
	n.mr, err = n.pd.Alloc(messageSize, verbs.LocalWrite|verbs.RemoteWrite|verbs.RemoteRead)
	if err != nil {
		return err
	}
	n.cq, err = n.hca.CreateCQ(verbs.CQConfig{Depth: 1024})
	return err
}

// End is what the peer of a QP needs to know.
type End struct {
	Index    int // among its Node's
	Endpoint verbs.Endpoint
	Memory   verbs.RemoteBuffer
}

// CreateQP adds a QP with the default settings.
func (n *Node) CreateQP(_ worker.None, end *End) error {
	qp, err := n.pd.CreateQP(verbs.QPConfig{SendCQ: n.cq})
	if err != nil {
		return err
	}
	*end = End{len(n.qps), qp.Endpoint(), n.mr.Remote()}
	n.qps = append(n.qps, qp)
	n.peers = append(n.peers, verbs.RemoteBuffer{})
	return nil
}

// Connect connects the first of two ends, which is this Node's, to the second.
func (n *Node) Connect(ends [2]End, _ *worker.None) error {
	own, peer := ends[0], ends[1]
	n.peers[own.Index] = peer.Memory
	return n.qps[own.Index].Connect(peer.Endpoint)
}

// Transfer is the work of each QP.
type Transfer struct {
	Op    verbs.Opcode
	Bytes int
}

// Move returns when every QP has written or read its bytes.
func (n *Node) Move(t Transfer, _ *worker.None) error {
	posted := make([]int, len(n.qps))
	post := func(i int) error {
		size := min(t.Bytes-posted[i], messageSize)
		if size == 0 {
			return nil
		}
		posted[i] += size
		// The ID holds the QP's index and the size.
		_, err := n.qps[i].PostSend(verbs.SendWR{ID: uint64(i)<<32 | uint64(size), Op: t.Op, SGL: []verbs.SGE{n.mr.Slice(0, size)}, Remote: n.peers[i].Slice(0, size)})
		return err
	}
	var err error
	for i := range inFlight * len(n.qps) {
		err = errors.Join(err, post(i%len(n.qps)))
	}
	var wcs [inFlight]verbs.WC
	for err == nil && n.moved.Load() < int64(t.Bytes*len(n.qps)) {
		var count int
		count, err = n.cq.Wait(context.Background(), wcs[:])
		for _, wc := range wcs[:count] {
			n.moved.Add(int64(uint32(wc.ID)))
			err = errors.Join(err, wc.Err(), post(int(wc.ID>>32)))
		}
	}
	return err
}

// Tally is what a Node has done so far.
type Tally struct {
	Moved           int64
	Sent, SentAgain uint64 // packets; those of a read count as sent again where it is posted
}

// Tally can be called while the Node works.
func (n *Node) Tally(_ worker.None, t *Tally) error {
	t.Moved = n.moved.Load()
	if n.hca == nil {
		return nil
	}
	counters, err := n.hca.QueryCounters(1)
	t.Sent = counters["tx_packets"]
	t.SentAgain = counters["retransmits"]
	return err
}
