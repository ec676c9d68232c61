package main

import (
	"bytes"
	"errors"
	"fmt"
	"math/rand/v2"

	"github.com/verbena/verbena/internal/rig/worker"
	"github.com/verbena/verbena/verbs"
)

const (
	// A node keeps four messages in flight to each peer: a short and a long one
	// from each kind of memory. It sends each peer about 2.4 MiB of either kind,
	// enough to touch every page of a ring of 2 MiB.
	meshKinds    = 4
	meshMessages = 20 * meshKinds
	meshShort    = 256       // at most
	meshLong     = 128 * kib // at most, and at least 15/16 of it

	// Every message is a piece of one pattern, from one of so many offsets.
	meshOffsets = 64 * kib

	// The receives are shared by all peers. Few are from Alloc, since those count
	// as shared memory.
	meshReceives      = 64
	meshAllocReceives = 8
)

// Mesh is a worker's side of checkAllToAll.
type Mesh struct {
	index   int
	pattern []byte
	sources [2]*verbs.MR // the pattern in memory from Alloc, and on the heap
	inboxes []*verbs.MR  // by a receive's ID

	cq    *verbs.CQ
	srq   *verbs.SRQ
	qps   []*verbs.QP
	links map[uint32]*link // by QP number
}

// A link is a node's connection to one peer.
type link struct {
	qp               *verbs.QP
	peer             int
	posted, received int
}

// Place is a node's number, and how many nodes there are.
type Place struct{ Index, Of int }

// Traffic is what a node has received and checked.
type Traffic struct{ Messages, Bytes int }

// piece returns where in the pattern a message lies. Both ends can work it out,
// and it differs from those of other messages and other pairs.
func piece(from, to, number int) (offset, length int) {
	random := rand.NewPCG(uint64(from)<<32|uint64(to), uint64(number))
	offset = int(random.Uint64() % meshOffsets)
	if number%meshKinds < 2 {
		return offset, 1 + int(random.Uint64()%meshShort)
	}
	return offset, meshLong - int(random.Uint64()%(meshLong/16))
}

// Open makes a QP for each other node, and returns their endpoints in order.
func (m *Mesh) Open(place Place, endpoints *[]verbs.Endpoint) error {
	pd, err := openPD()
	if err != nil {
		return err
	}
	m.index = place.Index
	var errCQ, errSRQ error
	m.cq, errCQ = pd.Context().CreateCQ(verbs.CQConfig{Depth: meshKinds*place.Of + meshReceives})
	m.srq, errSRQ = pd.CreateSRQ(verbs.SRQConfig{Depth: meshReceives})
	if err := errors.Join(errCQ, errSRQ); err != nil {
		return err
	}
	if err := errors.Join(m.makeSources(pd), m.makeInboxes(pd)); err != nil {
		return err
	}
	m.links = map[uint32]*link{}
	for peer := range place.Of {
		if peer == m.index {
			continue
		}
		qp, err := pd.CreateQP(verbs.QPConfig{SendCQ: m.cq, SRQ: m.srq, SendDepth: meshKinds})
		if err != nil {
			return err
		}
		m.qps = append(m.qps, qp)
		m.links[qp.Num()] = &link{qp: qp, peer: peer}
		*endpoints = append(*endpoints, qp.Endpoint())
	}
	return nil
}

func (m *Mesh) makeSources(pd *verbs.PD) (err error) {
	m.pattern = make([]byte, meshOffsets+meshLong)
	_, _ = rand.NewChaCha8([32]byte{}).Read(m.pattern) // it never fails
	m.sources[0], err = pd.Alloc(len(m.pattern), 0)
	if err != nil {
		return err
	}
	copy(m.sources[0].Bytes(), m.pattern)
	m.sources[1], err = pd.Register(bytes.Clone(m.pattern), 0)
	return err
}

func (m *Mesh) makeInboxes(pd *verbs.PD) error {
	for id := range meshReceives {
		var mr *verbs.MR
		var err error
		if id < meshAllocReceives {
			mr, err = pd.Alloc(meshLong, verbs.LocalWrite)
		} else {
			mr, err = pd.Register(make([]byte, meshLong), verbs.LocalWrite)
		}
		if err != nil {
			return err
		}
		m.inboxes = append(m.inboxes, mr)
		if err := m.postReceive(uint64(id)); err != nil {
			return err
		}
	}
	return nil
}

func (m *Mesh) postReceive(id uint64) error {
	_, err := m.srq.PostRecv(verbs.RecvWR{ID: id, SGL: []verbs.SGE{m.inboxes[id].SGE()}})
	return err
}

// Connect connects each QP to its peer.
func (m *Mesh) Connect(peers []verbs.Endpoint, _ *worker.None) error { return connectAll(m.qps, peers) }

// Exchange sends all messages to all peers, and checks all of theirs.
func (m *Mesh) Exchange(_ worker.None, received *Traffic) error {
	for _, l := range m.links {
		for range meshKinds {
			if err := m.send(l); err != nil {
				return err
			}
		}
	}
	var buffer [32]verbs.WC
	total := meshMessages * len(m.links)
	for sent := 0; sent < total || received.Messages < total; {
		wcs, err := await(m.cq, buffer[:], m.qps)
		if err != nil {
			return err
		}
		for _, wc := range wcs {
			l := m.links[wc.QPN]
			if wc.Op == verbs.WCRecv {
				received.Messages++
				received.Bytes += int(wc.Len)
				err = m.receive(l, wc)
			} else {
				sent++
				err = m.send(l)
			}
			if err != nil {
				return err
			}
		}
	}
	return nil
}

// send posts a link's next message, if one is left.
func (m *Mesh) send(l *link) error {
	if l.posted == meshMessages {
		return nil
	}
	source := m.sources[l.posted%len(m.sources)]
	sge := source.Slice(piece(m.index, l.peer, l.posted))
	l.posted++
	_, err := l.qp.PostSend(verbs.SendWR{Op: verbs.OpSend, SGL: []verbs.SGE{sge}})
	return err
}

// receive checks a link's next message, and posts its receive again.
func (m *Mesh) receive(l *link, wc verbs.WC) error {
	offset, length := piece(l.peer, m.index, l.received)
	if !bytes.Equal(m.inboxes[wc.ID].Bytes()[:wc.Len], m.pattern[offset:][:length]) {
		return fmt.Errorf("message %d from node %d to node %d is wrong: %d bytes were sent, and %d arrived",
			l.received, l.peer, m.index, length, wc.Len)
	}
	l.received++
	return m.postReceive(wc.ID)
}
