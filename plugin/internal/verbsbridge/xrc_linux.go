package verbsbridge

import (
	"errors"

	"github.com/verbena/verbena/plugin/bridge"
	"github.com/verbena/verbena/plugin/internal/derive"
	"github.com/verbena/verbena/plugin/internal/object"
	"github.com/verbena/verbena/verbs/driver"
	xrc "github.com/verbena/verbena/xrc/driver"
)

var derivedXRC = object.Derive(xrc.Def, derive.Rules{
	ByHand: []string{"OpenDomain", "CreateSRQ", "CreateSendQP", "CreateRecvQP", "OpenRecvQP"},
	Takes:  map[string][]string{kindDomain: {"CloseDomain"}},
})

var (
	openDomain   = object.On[domainArg, handle](kindContext, "OpenDomain")
	createXRCSRQ = object.On[xrcSRQArg, xrc.SRQ](kindDomain, "CreateSRQ")
	createSendQP = object.On[qpArg, driver.QP](kindPD, "CreateSendQP")
	createRecvQP = object.On[qpArg, driver.QP](kindDomain, "CreateRecvQP")
	openRecvQP   = object.On[qpArg, driver.QP](kindDomain, "OpenRecvQP")
)

// domainArg has the path as bytes, and none in its config.
type domainArg struct {
	xrc.DomainConfig
	Path []byte
}

type xrcSRQArg struct {
	PD, CQ any
	Config driver.SRQConfig
}

// xrcProxy makes queues that the proxy of verbs runs. Every call takes a handle
// of verbs, so that proxy is there by then.
func xrcProxy(c *bridge.Client) (*xrc.Table, error) {
	p := bridge.Shared[proxy](c)
	t := derivedXRC.Proxy(c)
	t.OpenDomain = func(hca any, config xrc.DomainConfig) (any, error) {
		in := domainArg{config, []byte(config.Path)}
		in.DomainConfig.Path = ""
		domain, err := openDomain.Call(c, hca, in)
		if err != nil {
			return nil, err
		}
		return domain, nil
	}
	t.CreateSRQ = func(domain, pd, cq any, config driver.SRQConfig) (xrc.SRQ, error) {
		srq, err := createXRCSRQ.Call(c, domain, xrcSRQArg{pd, cq, config})
		srq.SRQ, err = p.newSRQ(srq.SRQ, err)
		return srq, err
	}
	t.CreateSendQP = func(pd any, config driver.QPConfig) (driver.QP, error) {
		return p.newQP(c, createSendQP, pd, 0, config)
	}
	t.CreateRecvQP = func(domain any, config driver.QPConfig) (driver.QP, error) {
		return p.newQP(c, createRecvQP, domain, 0, config)
	}
	t.OpenRecvQP = func(domain any, num uint32, config driver.QPConfig) (driver.QP, error) {
		return p.newQP(c, openRecvQP, domain, num, config)
	}
	return t, nil
}

func xrcStub(s *bridge.Server, t *xrc.Table) error {
	st := bridge.Shared[stub](s)
	derivedXRC.Stub(s, t)
	openDomain.Serve(s, func(c object.Call, in domainArg) (handle, error) {
		in.DomainConfig.Path = string(in.Path)
		domain, err := t.OpenDomain(c.Object, in.DomainConfig)
		if err != nil {
			return 0, err
		}
		return s.Put(kindDomain, domain), nil
	})
	createXRCSRQ.Serve(s, func(c object.Call, in xrcSRQArg) (xrc.SRQ, error) {
		pd, errPD := object.Get(s, kindPD, in.PD)
		cq, errCQ := object.Get(s, kindCQ, in.CQ)
		if err := errors.Join(errPD, errCQ); err != nil {
			return xrc.SRQ{}, err
		}
		st.exclusive(func() {
			if q := st.cqs[bridge.HandleOf(in.CQ)]; q != nil {
				q.xrc = true
			}
		})
		srq, err := t.CreateSRQ(c.Object, pd, cq, in.Config)
		srq.SRQ, err = st.adoptSRQ(srq.SRQ, err)
		return srq, err
	})
	createSendQP.Serve(s, st.createQP(func(pd any, _ uint32, config driver.QPConfig) (driver.QP, error) { return t.CreateSendQP(pd, config) }))
	createRecvQP.Serve(s, st.createQP(func(domain any, _ uint32, config driver.QPConfig) (driver.QP, error) {
		return t.CreateRecvQP(domain, config)
	}))
	openRecvQP.Serve(s, st.createQP(t.OpenRecvQP))
	return nil
}
