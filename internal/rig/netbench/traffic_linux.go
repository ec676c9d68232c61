package main

import (
	"context"
	"errors"
	"slices"
	"time"

	"github.com/verbena/verbena/internal/rig/worker"
	"github.com/verbena/verbena/verbs"
)

// runLimit bounds one measurement.
const runLimit = time.Minute

func usesDevice(kind string) bool { return slices.Contains(deviceKinds, kind) }

// traffic is one kind of traffic that is ready to run.
type traffic struct {
	kind     string
	perFlow  int // bytes
	receiver *worker.Process
	senders  worker.Group
}

func (n *network) open(host string, s Setup) (*worker.Process, error) {
	p, err := n.start(host)
	if err != nil {
		return nil, err
	}
	return p, p.Call("Node.Open", s, nil)
}

func (n *network) prepare(r row, kind string) (*traffic, error) {
	senders, flows := max(r.senders, 1), max(r.flows, 1)
	receiver, err := n.open(receiverHost, Setup{receiverAddr, kind})
	if err != nil {
		return nil, err
	}
	t := &traffic{kind: kind, perFlow: r.mib << 20 / senders / flows, receiver: receiver}
	connect := t.connectQPs
	if kind != writes && kind != reads {
		var address string
		if err := receiver.Call("Node.Listen", worker.None{}, &address); err != nil {
			return nil, err
		}
		connect = func(sender *worker.Process) error { return t.connectSockets(sender, address) }
	}
	for i := range senders {
		sender, err := n.open(senderHost, Setup{senderAddr(i), kind})
		for k := 0; k < flows && err == nil; k++ {
			err = connect(sender)
		}
		if err != nil {
			return nil, err
		}
		t.senders = append(t.senders, sender)
	}
	return t, nil
}

func (t *traffic) connectQPs(sender *worker.Process) error {
	var from, to End
	if err := errors.Join(sender.Call("Node.CreateQP", worker.None{}, &from), t.receiver.Call("Node.CreateQP", worker.None{}, &to)); err != nil {
		return err
	}
	return errors.Join(sender.Call("Node.Connect", [2]End{from, to}, nil), t.receiver.Call("Node.Connect", [2]End{to, from}, nil))
}

func (t *traffic) connectSockets(sender *worker.Process, address string) error {
	return worker.Group{sender, t.receiver}.Each(func(_ int, p *worker.Process) error {
		if p == sender {
			return p.Call("Node.Dial", address, nil)
		}
		return p.Call("Node.Accept", worker.None{}, nil)
	})
}

func (t *traffic) nodes() worker.Group { return append(worker.Group{t.receiver}, t.senders...) }

// run returns when all has arrived.
func (t *traffic) run() error {
	return t.nodes().Each(func(_ int, p *worker.Process) error {
		switch receives := p == t.receiver; {
		case t.kind == writes && !receives:
			return p.Call("Node.Move", Transfer{verbs.OpWrite, t.perFlow}, nil)
		case t.kind == reads && receives:
			return p.Call("Node.Move", Transfer{verbs.OpRead, t.perFlow}, nil)
		case t.kind == writes || t.kind == reads:
			return nil
		case receives:
			return p.Call("Node.Read", t.perFlow, nil)
		}
		return p.Call("Node.Write", t.perFlow, nil)
	})
}

// tally sums the nodes' tallies. Only the senders' packets carry data.
func (t *traffic) tally() (sum Tally, err error) {
	for _, p := range t.nodes() {
		var one Tally
		err = errors.Join(err, p.Call("Node.Tally", worker.None{}, &one))
		sum.Moved += one.Moved
		sum.SentAgain += one.SentAgain
		if p != t.receiver {
			sum.Sent += one.Sent
		}
	}
	return sum, err
}

// result is one measurement.
type result struct {
	mbits     float64
	sentAgain float64 // the share of the device's packets
	share     float64 // of all that arrived
}

// measure builds the row's path, and runs the kinds of traffic on it at once until one is
// done. The result is that of the first.
func measure(r row, kinds ...string) (_ result, err error) {
	ctx, cancel := context.WithTimeout(context.Background(), runLimit)
	defer cancel()
	n := &network{ctx: ctx}
	defer func() { err = errors.Join(err, n.close()) }()
	if err := n.build(r.Path, max(r.senders, 1)); err != nil {
		return result{}, err
	}
	all := make([]*traffic, len(kinds))
	for i, kind := range kinds {
		all[i], err = n.prepare(r, kind)
		if err != nil {
			return result{}, err
		}
	}
	began, ended := time.Now(), make(chan error, len(all))
	for _, t := range all {
		go func() { ended <- t.run() }()
	}
	err = <-ended
	took := time.Since(began)
	tallies, moved := make([]Tally, len(all)), 0.0
	for i := 0; i < len(all) && err == nil; i++ {
		tallies[i], err = all[i].tally()
		moved += float64(tallies[i].Moved)
	}
	first := tallies[0]
	return result{
		mbits:     float64(first.Moved) * 8 / 1e6 / took.Seconds(),
		sentAgain: float64(first.SentAgain) / float64(max(first.Sent, 1)),
		share:     float64(first.Moved) / moved,
	}, err
}
