package roce

import (
	"fmt"
	"slices"

	"github.com/verbena/verbena/drivers/rxe/internal/link"
	"github.com/verbena/verbena/drivers/rxe/internal/roce/wire"
	"github.com/verbena/verbena/verbs/driver"
)

const (
	managementQPN = 1
	// ManagementQKey is the Q_Key of QP 1.
	ManagementQKey = 0x80010000
)

// receiveDatagram finds the QPs that a UD packet is for.
func (e *Engine) receiveDatagram(p *link.Packet) {
	multicast := p.To.Addr().IsMulticast()
	switch {
	case multicast != (p.QPN == driver.MulticastQPN):
		e.count.dropNoQP++
	case multicast:
		for _, q := range e.groups[driver.GIDFromAddr(p.To.Addr())] {
			q.receiveDatagram(p)
		}
	case p.QPN == managementQPN && p.QKey != ManagementQKey:
		e.count.dropQKey++
	case p.QPN == managementQPN:
		e.Management(p)
	default:
		if q := e.qps.get(p.QPN); q != nil && q.service == wire.UD {
			q.receiveDatagram(p)
		} else {
			e.count.dropNoQP++
		}
	}
}

func (q *QP) receiveDatagram(p *link.Packet) {
	e, r := q.e, &q.resp
	switch {
	case !q.receiving():
		e.count.dropState++
		return
	case p.QKey != q.attr.QKey:
		e.count.dropQKey++
		return
	case len(p.Payload) > 1<<q.mtuShift:
		e.count.dropUnreliable++
		return
	case !q.holdReceive():
		e.count.dropNoReceive++
		return
	}
	r.received = uint32(driver.GRHLen + len(p.Payload))
	if r.received > r.wqe.length {
		// Anyone can send a long datagram, so that must not end the QP.
		q.releaseReceive(driver.WCRecv, driver.StatusLocalLength, false)
		return
	}
	clear(e.bytes[:])
	grh := e.bytes[:0]
	if p.From.Addr().Is4() {
		grh = e.bytes[:driver.GRHLen/2]
	}
	grh = p.AppendIP(grh, p.Len(len(p.Payload))+wire.ICRCLen)
	if !e.scatter(q.receivePD(), r.sgl, 0, grh) || !e.scatter(q.receivePD(), r.sgl, driver.GRHLen, p.Payload) {
		q.refuse(receiveProtection, p.PSN)
		return
	}
	wc := q.deliver(p, driver.WCRecv)
	wc.Flags |= driver.WCWithGRH
	wc.SrcQPN, wc.SrcUDPPort = p.SrcQPN, p.ReplyPort()
	if wc.SrcUDPPort == wire.Port {
		wc.SrcUDPPort = 0
	}
}

// Attach adds a QP to a multicast group. It reports whether the group is new.
func (e *Engine) Attach(q *QP, group driver.GID) (first bool, err error) {
	members := e.groups[group]
	switch {
	case q.service != wire.UD:
		return false, fmt.Errorf("%w: only a UD QP can join a group", driver.ErrInvalid)
	case slices.Contains(members, q):
		return false, nil
	case len(members) == MaxQPsInGroup:
		return false, fmt.Errorf("%w: the device allows %d QPs in a group", driver.ErrLimit, MaxQPsInGroup)
	case members == nil && len(e.groups) == MaxGroups:
		return false, fmt.Errorf("%w: the device allows %d multicast groups", driver.ErrLimit, MaxGroups)
	}
	e.groups[group] = append(members, q)
	return members == nil, nil
}

// Detach undoes Attach. It reports whether the group is now empty.
func (e *Engine) Detach(q *QP, group driver.GID) (last bool, err error) {
	members := e.groups[group]
	i := slices.Index(members, q)
	if i < 0 {
		return false, fmt.Errorf("%w: the QP is not attached to %v", driver.ErrInvalid, group.Addr())
	}
	if e.groups[group] = slices.Delete(members, i, i+1); len(members) == 1 {
		delete(e.groups, group)
	}
	return len(members) == 1, nil
}
