package agent

import (
	"fmt"

	"github.com/verbena/verbena/verbs/driver"
	xrcdriver "github.com/verbena/verbena/xrc/driver"
)

// queues is what may be posted to a QP or an SRQ.
type queues struct {
	transport  driver.Transport
	send, recv bool
	state      driver.QPState // the last that it was moved to
	qp         driver.QP      // for an SRQ, just PostRecv and Cap.RecvSGE
}

func (c *call) addSRQ(srq driver.SRQ, err error) error {
	c.N, c.MaxSGE = srq.Depth, srq.MaxSGE
	q := queues{recv: true, state: driver.StateRTS, qp: driver.QP{PostRecv: srq.PostRecv, Cap: driver.QPCap{RecvSGE: srq.MaxSGE}}}
	return c.add(&object{kind: kindSRQ, handle: srq.Handle, destroy: c.device.Verbs.DestroySRQ, queues: q}, err)
}

func (c *call) addQP(qp driver.QP, q queues, err error) error {
	c.Num, c.Cap, q.qp = qp.Num, qp.Cap, qp
	return c.add(&object{kind: kindQP, handle: qp.Handle, destroy: c.device.Verbs.DestroyQP, queues: q, groups: map[group]bool{}}, err)
}

func (c *call) createQP(req *request, o []*object) error {
	config := req.QP
	transport, err := config.Type.Transport()
	if err == nil {
		config.SendCQ, err = c.find(config.SendCQ, kindCQ)
	}
	if err == nil {
		config.RecvCQ, err = c.find(config.RecvCQ, kindCQ)
	}
	if err == nil && config.SRQ != nil {
		config.SRQ, err = c.find(config.SRQ, kindSRQ)
	}
	if err != nil {
		return err
	}
	qp, err := c.device.Verbs.CreateQP(o[0].handle, config)
	return c.addQP(qp, queues{transport: transport, send: true, recv: config.SRQ == nil}, err)
}

func (c *call) createSendQP(req *request, o []*object) error {
	if c.device.XRC == nil {
		return errNoXRC
	}
	cq, err := c.find(req.QP.SendCQ, kindCQ)
	if err != nil {
		return err
	}
	qp, err := c.device.XRC.CreateSendQP(o[0].handle, driver.QPConfig{Type: xrcdriver.TypeSend, SendCQ: cq, Cap: req.QP.Cap, Cookie: req.QP.Cookie})
	return c.addQP(qp, queues{transport: xrcdriver.SendTransport(), send: true}, err)
}

func (c *call) modifyQP(req *request, o []*object) error {
	err := c.device.Verbs.ModifyQP(o[0].handle, req.Attr, req.AttrMask)
	if err == nil && req.AttrMask&driver.AttrState != 0 {
		o[0].queues.state = req.Attr.State
	}
	return err
}

func (c *call) postRecv(req *request, _ []*object) (err error) {
	o := c.objects[req.Objects[0]]
	if o == nil || !o.queues.recv || o.queues.state == driver.StateReset || len(req.Recvs) == 0 {
		return fmt.Errorf("%w: no receive can be posted to object %d", driver.ErrInvalid, req.Objects[0])
	}
	for _, wr := range req.Recvs {
		if len(wr.SGL) > o.queues.qp.Cap.RecvSGE {
			return fmt.Errorf("%w: receive %d has too many SGEs", driver.ErrInvalid, wr.ID)
		}
	}
	c.N, err = o.queues.qp.PostRecv(req.Recvs)
	return err
}

func (c *call) postSend(req *request, o []*object) (err error) {
	q := &o[0].queues
	if !q.send || q.state < driver.StateRTS || len(req.Sends) == 0 {
		return fmt.Errorf("%w: no request can be posted to object %d", driver.ErrInvalid, req.Objects[0])
	}
	for i := range req.Sends {
		wr := &req.Sends[i]
		if !q.wellFormed(wr, c.facts.Device.Opcodes) {
			return fmt.Errorf("%w: request %d is malformed", driver.ErrInvalid, wr.ID)
		}
		if err := c.resolve(wr, q.transport.Like); err != nil {
			return err
		}
	}
	c.N, err = q.qp.PostSend(req.Sends)
	return err
}

// wellFormed reports whether wr is all that a driver may assume.
func (q *queues) wellFormed(wr *driver.SendWR, opcodes driver.OpcodeSet) bool {
	var total uint64
	for _, sge := range wr.SGL {
		total += uint64(sge.Length)
	}
	inline := wr.Flags&driver.FlagInline != 0
	switch {
	case !(opcodes & q.transport.Opcodes()).Has(wr.Op), len(wr.SGL) > q.qp.Cap.SendSGE, len(wr.Inline) > q.qp.Cap.Inline, total > 1<<31:
		return false
	case inline:
		return len(wr.SGL) == 0 && wr.Op.Traits().Has(driver.TraitPayload)
	case wr.Op.Traits().Has(driver.TraitAtomic | driver.TraitFetch):
		return len(wr.SGL) == 1 && total == 8
	case wr.Op.Traits().Has(driver.TraitAtomic):
		return len(wr.SGL) == 0
	}
	return wr.Op != driver.OpBindMW || wr.Bind != nil
}

// resolve puts the driver's handles in a request.
func (c *call) resolve(wr *driver.SendWR, like driver.QPType) (err error) {
	ah, bind := wr.AH, wr.Bind
	wr.AH, wr.Bind = nil, nil
	switch {
	case like == driver.UD:
		wr.AH, err = c.find(ah, kindAH)
	case wr.Op == driver.OpBindMW:
		wr.Bind = bind
		if bind.MW, err = c.find(bind.MW, kindMW); err == nil && (bind.MR != nil || bind.Length != 0) {
			bind.MR, err = c.find(bind.MR, kindMR)
		}
	}
	return err
}
