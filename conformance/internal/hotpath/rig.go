package hotpath

import (
	"context"
	"errors"
	"fmt"
	"net/netip"
	"runtime"

	"github.com/verbena/verbena/cm"
	"github.com/verbena/verbena/conformance/internal/suite"
	"github.com/verbena/verbena/iface"
	"github.com/verbena/verbena/verbs"
)

// Rig is two connected RC QPs that complete into one CQ.
type Rig struct {
	ctx           context.Context
	hca           *verbs.Context
	cq            *verbs.CQ
	a, b          *verbs.QP
	local, remote *verbs.MR
	conns         [2]*cm.Conn // on iWARP

	sgl [1]verbs.SGE
	wrs [batch]verbs.SendWR
	wcs [2]verbs.WC
}

// Prepare returns a rig on which the operation has run once. Its waits end with
// the context. The error wraps errors.ErrUnsupported if the device cannot do it.
func (b Benchmark) Prepare(ctx context.Context, device iface.Provider, at suite.Address) (*Rig, error) {
	hca, err := verbs.Open(device)
	if errors.Is(err, iface.ErrNoInterface) {
		err = errors.Join(err, errors.ErrUnsupported)
	}
	if err != nil {
		return nil, err
	}
	r := &Rig{ctx: ctx, hca: hca}
	if err = r.connect(at, b.needs); err == nil {
		err = b.op(r)
	}
	if err != nil {
		return nil, errors.Join(err, r.Close())
	}
	return r, nil
}

// Close frees the rig.
func (r *Rig) Close() error {
	var errs []error
	for _, conn := range r.conns {
		if conn != nil {
			errs = append(errs, conn.Close())
		}
	}
	return errors.Join(append(errs, r.hca.Close())...)
}

// dial connects the QPs through cm, with a as the side that may send first.
func (r *Rig) dial() error {
	facts, err := suite.Probe(r.hca, suite.Address{})
	if err != nil {
		return err
	}
	listener, err := cm.Listen(r.ctx, netip.AddrPortFrom(facts.Addr, 0).String(), cm.WithDevice(r.hca))
	if err != nil {
		return err
	}
	defer listener.Close()
	ctx, cancel := context.WithCancel(r.ctx)
	defer cancel()
	accepted := make(chan error, 1)
	go func() {
		request, err := listener.Next(ctx)
		if err == nil {
			r.conns[1], err = request.Accept(ctx, r.b)
		}
		accepted <- err
	}()
	r.conns[0], err = cm.Dial(ctx, listener.Addr().String(), cm.WithQP(r.a))
	if err != nil {
		cancel()
	}
	return errors.Join(err, <-accepted)
}

func (r *Rig) connect(at suite.Address, needs []verbs.Opcode) error {
	attr, err := r.hca.QueryDevice()
	if err != nil {
		return err
	}
	if attr.Features&verbs.FeatureRC == 0 {
		return fmt.Errorf("the device has no RC: %w", errors.ErrUnsupported)
	}
	access := verbs.LocalWrite
	rights := map[verbs.Opcode]verbs.Access{verbs.OpWrite: verbs.RemoteWrite, verbs.OpRead: verbs.RemoteRead, verbs.OpFetchAdd: verbs.RemoteAtomic}
	for _, op := range needs {
		if !attr.Opcodes.Has(op) {
			return fmt.Errorf("the device has no %v: %w", op, errors.ErrUnsupported)
		}
		access |= rights[op]
	}
	pd, err := r.hca.AllocPD()
	if err != nil {
		return err
	}
	if r.cq, err = r.hca.CreateCQ(verbs.CQConfig{Depth: 4 * batch}); err != nil {
		return err
	}
	config := verbs.QPConfig{SendCQ: r.cq, SendDepth: 2 * batch, RecvDepth: batch, Port: at.Port, GIDIndex: at.GIDIndex}
	var errs [4]error
	r.local, errs[0] = pd.Alloc(large, verbs.LocalWrite|verbs.RemoteWrite) // which a read needs on iWARP
	r.remote, errs[1] = pd.Alloc(large, access)
	r.a, errs[2] = pd.CreateQP(config)
	r.b, errs[3] = pd.CreateQP(config)
	if err := errors.Join(errs[:]...); err != nil {
		return err
	}
	if attr.Features&verbs.FeatureIWARP != 0 {
		return r.dial()
	}
	return errors.Join(r.a.Connect(r.b.Endpoint()), r.b.Connect(r.a.Endpoint()))
}

func (r *Rig) pollEmpty() error {
	n, err := r.cq.Poll(r.wcs[:])
	if n > 0 {
		return errors.New("a completion came from nowhere")
	}
	return err
}

func (r *Rig) send() error {
	if _, err := r.b.PostRecv(verbs.RecvWR{SGL: []verbs.SGE{r.remote.Slice(0, small)}}); err != nil {
		return err
	}
	if _, err := r.a.PostSend(verbs.SendWR{Op: verbs.OpSend, SGL: []verbs.SGE{r.local.Slice(0, small)}}); err != nil {
		return err
	}
	return r.complete(2)
}

func (r *Rig) oneSided(op verbs.Opcode, size, count int) error {
	r.sgl[0] = r.local.Slice(0, size)
	remote := r.remote.Remote()
	for i := range count {
		r.wrs[i] = verbs.SendWR{Op: op, Flags: verbs.Unsignaled, SGL: r.sgl[:], Remote: remote, Operand: 1}
	}
	r.wrs[count-1].Flags = 0
	if _, err := r.a.PostSend(r.wrs[:count]...); err != nil {
		return err
	}
	return r.complete(1)
}

// complete polls until it has that many completions.
func (r *Rig) complete(count int) error {
	for spins := 1; count > 0; spins++ {
		n, err := r.cq.Poll(r.wcs[:count])
		if err != nil {
			return err
		}
		for i := range n {
			if err := r.wcs[i].Err(); err != nil {
				return err
			}
		}
		if count -= n; spins%64 == 0 {
			if err := r.ctx.Err(); err != nil {
				return fmt.Errorf("waiting for a completion: %w", err)
			}
			runtime.Gosched() // a software device may need this processor
		}
	}
	return nil
}
