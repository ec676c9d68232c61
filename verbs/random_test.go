package verbs_test

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"slices"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"

	"github.com/verbena/verbena/verbs"
)

// pool holds the objects that a random program has made, open or not.
type pool struct {
	mu      sync.Mutex
	objects []verbs.Object
}

func (p *pool) add(o verbs.Object, err error) error {
	p.mu.Lock()
	defer p.mu.Unlock()
	if err == nil {
		p.objects = append(p.objects, o)
	}
	return err
}

// pick returns one of the last few objects of a type.
func pick[T verbs.Object](p *pool, random *rand.Rand) (found T) {
	p.mu.Lock()
	defer p.mu.Unlock()
	for _, o := range slices.Backward(p.objects) {
		if o, ok := o.(T); ok {
			if found = o; random.IntN(2) == 0 {
				break
			}
		}
	}
	return found
}

func randomCall(hca *verbs.Context, p *pool, random *rand.Rand) error {
	pd, mr, mw, ah := pick[*verbs.PD](p, random), pick[*verbs.MR](p, random), pick[*verbs.MW](p, random), pick[*verbs.AH](p, random)
	cq, srq, qp, peer := pick[*verbs.CQ](p, random), pick[*verbs.SRQ](p, random), pick[*verbs.QP](p, random), pick[*verbs.QP](p, random)
	ctx, cancel := context.WithTimeout(context.Background(), 200*time.Microsecond)
	defer cancel()
	sgl := []verbs.SGE{mr.Slice(0, 8<<random.IntN(2)*random.IntN(2))}
	switch random.IntN(26) {
	case 0:
		return p.add(hca.AllocPD())
	case 1:
		return p.add(hca.CreateCQ(verbs.CQConfig{Depth: 1 << random.IntN(8)}))
	case 2:
		return p.add(pd.Alloc(64, everyRight))
	case 3:
		return p.add(pd.AllocMW(verbs.MWType(1 + random.IntN(2))))
	case 4:
		return p.add(pd.CreateAH(qp.PathTo(peer.Endpoint())))
	case 5:
		return p.add(pd.CreateSRQ(verbs.SRQConfig{Depth: 4}))
	case 6, 7:
		config := verbs.QPConfig{Type: verbs.RC + verbs.QPType(random.IntN(3)), SendCQ: cq, RecvCQ: pick[*verbs.CQ](p, random), SendDepth: 4, RecvDepth: 4}
		if random.IntN(3) == 0 {
			config.SRQ = srq
		}
		return p.add(pd.CreateQP(config))
	case 8, 9:
		return errors.Join(qp.Connect(peer.Endpoint()), peer.Connect(qp.Endpoint()))
	case 10:
		return qp.Modify(verbs.QPAttr{State: verbs.QPState(random.IntN(7))}, verbs.AttrState)
	case 11:
		return qp.Drain(ctx)
	case 12:
		return errOf(cq.Wait(ctx, make([]verbs.WC, 2)))
	case 13:
		return errors.Join(errOf(cq.Poll(make([]verbs.WC, 2))), cq.Resize(1+random.IntN(64)), qp.Err())
	case 14:
		return errors.Join(errOf(srq.PostRecv(verbs.RecvWR{SGL: sgl})), srq.Modify(verbs.SRQAttr{Depth: 8, Limit: 1}, verbs.SRQAttrDepth|verbs.SRQAttrLimit))
	case 15, 16:
		return errOf(qp.PostRecv(verbs.RecvWR{SGL: sgl}))
	case 17, 18:
		all := []verbs.Object{pd, mr, mw, ah, cq, srq, qp}
		return all[random.IntN(len(all))].Close()
	}
	wr := verbs.SendWR{
		Op: verbs.Opcode(random.IntN(10)), SGL: sgl, Remote: mr.Remote(), Invalidate: mw.RKey(),
		AH: ah, RemoteQPN: peer.Num(), QKey: verbs.DefaultQKey, Bind: &verbs.Bind{Window: mw, Region: mr, Length: 8, Access: verbs.RemoteRead},
	}
	return errOf(qp.PostSend(wr, wr))
}

func TestNoOrderOfCallsCrashes(t *testing.T) {
	known := []error{
		verbs.ErrClosed, verbs.ErrInvalid, verbs.ErrBusy, verbs.ErrQueueFull, verbs.ErrOverrun, context.DeadlineExceeded,
	}
	for seed := range uint64(12) {
		t.Run(fmt.Sprint(seed), func(t *testing.T) {
			h := newHost(t, []disguise{likeHardware, strict(t)}[seed%2:]...)
			objects, _ := scene(h.hca)
			p := &pool{objects: objects}
			var all sync.WaitGroup
			for worker := range 1 + seed%4 {
				all.Go(func() {
					random := rand.New(rand.NewPCG(seed, worker))
					for step := range 400 {
						if worker == 1 && step == 350 {
							assert.NoError(t, h.hca.Close())
						}
						err := randomCall(h.hca, p, random)
						_, isStatus := errors.AsType[verbs.Status](err)
						if err != nil && !isStatus && !slices.ContainsFunc(known, func(e error) bool { return errors.Is(err, e) }) {
							t.Errorf("step %d: %v", step, err)
						}
					}
				})
			}
			all.Wait()
		})
	}
}
