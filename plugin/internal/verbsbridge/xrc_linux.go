package verbsbridge

import (
	"errors"

	"github.com/verbena/verbena/plugin/bridge"
	"github.com/verbena/verbena/plugin/internal/object"
	"github.com/verbena/verbena/verbs/driver"
	xrc "github.com/verbena/verbena/xrc/driver"
)

var (
	openDomain   = object.Method[domainArg, handle]{Kind: kindContext, Name: "OpenDomain"}
	closeDomain  = object.Destructor{Kind: kindDomain, Name: "CloseDomain"}
	createXRCSRQ = object.Method[xrcSRQArg, madeSRQ]{Kind: kindDomain, Name: "CreateSRQ"}
	createSendQP = object.Method[qpArg, madeQP]{Kind: kindPD, Name: "CreateSendQP"}
	createRecvQP = object.Method[qpArg, madeQP]{Kind: kindDomain, Name: "CreateRecvQP"}
	openRecvQP   = object.Method[qpArg, madeQP]{Kind: kindDomain, Name: "OpenRecvQP"}
)

type domainArg struct {
	Path              []byte // which need not be UTF-8
	Create, Exclusive bool
}

type xrcSRQArg struct {
	PD, CQ handle
	Config driver.SRQConfig
}

// xrcProxy makes queues that the proxy of verbs runs. Every call takes a handle
// of verbs, so that proxy is there by then.
func xrcProxy(c *bridge.Client) (*xrc.Table, error) {
	p := bridge.Shared[proxy](c)
	return &xrc.Table{
		OpenDomain: func(hca any, config xrc.DomainConfig) (any, error) {
			return object.Opaque(openDomain.Call(c, hca, domainArg{[]byte(config.Path), config.Create, config.Exclusive}))
		},
		CloseDomain: closeDomain.Proxy(c),
		CreateSRQ: func(domain, pd, cq any, config driver.SRQConfig) (xrc.SRQ, error) {
			made, err := createXRCSRQ.Call(c, domain, xrcSRQArg{bridge.HandleOf(pd), bridge.HandleOf(cq), config})
			srq, err := p.newSRQ(made, err)
			return xrc.SRQ{SRQ: srq, Num: made.Num}, err
		},
		CreateSendQP: func(pd any, config driver.QPConfig) (driver.QP, error) {
			return p.newQP(c, createSendQP, pd, 0, config)
		},
		CreateRecvQP: func(domain any, config driver.QPConfig) (driver.QP, error) {
			return p.newQP(c, createRecvQP, domain, 0, config)
		},
		OpenRecvQP: func(domain any, num uint32, config driver.QPConfig) (driver.QP, error) {
			return p.newQP(c, openRecvQP, domain, num, config)
		},
	}, nil
}

func xrcStub(s *bridge.Server, t *xrc.Table) error {
	st := bridge.Shared[stub](s)
	openDomain.Serve(s, func(c object.Call, in domainArg) (handle, error) {
		domain, err := t.OpenDomain(c.Object, xrc.DomainConfig{Path: string(in.Path), Create: in.Create, Exclusive: in.Exclusive})
		return object.Put(s, kindDomain, domain, err)
	})
	closeDomain.Serve(s, t.CloseDomain)
	createXRCSRQ.Serve(s, func(c object.Call, in xrcSRQArg) (madeSRQ, error) {
		pd, errPD := object.Get(s, kindPD, in.PD)
		cq, errCQ := object.Get(s, kindCQ, in.CQ)
		if err := errors.Join(errPD, errCQ); err != nil {
			return madeSRQ{}, err
		}
		st.exclusive(func() {
			if q := st.cqs[in.CQ]; q != nil {
				q.xrc = true
			}
		})
		srq, err := t.CreateSRQ(c.Object, pd, cq, in.Config)
		made, err := st.adoptSRQ(srq.SRQ, err)
		made.Num = srq.Num
		return made, err
	})
	createSendQP.Serve(s, st.createQP(func(pd any, _ uint32, config driver.QPConfig) (driver.QP, error) { return t.CreateSendQP(pd, config) }))
	createRecvQP.Serve(s, st.createQP(func(domain any, _ uint32, config driver.QPConfig) (driver.QP, error) {
		return t.CreateRecvQP(domain, config)
	}))
	openRecvQP.Serve(s, st.createQP(t.OpenRecvQP))
	return nil
}
