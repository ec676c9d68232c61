package rig

import (
	"github.com/verbena/verbena/conformance/internal/suite"
	"github.com/verbena/verbena/verbs/driver"
	xrcdriver "github.com/verbena/verbena/xrc/driver"
)

// SRQ is a shared receive queue.
type SRQ struct {
	*Object
	Raw    driver.SRQ
	Cookie uint64
	Num    uint32 // of an XRC SRQ
}

// NewSRQ returns an SRQ in the host's PD.
func (h *Host) NewSRQ(depth int) *SRQ {
	srq, err := h.TrySRQ(h.PD, driver.SRQConfig{Depth: depth, MaxSGE: min(defaultSGE, h.Device.MaxSRQSGE)})
	h.Must(err, "CreateSRQ")
	return srq
}

// TrySRQ creates an SRQ with a new cookie, or returns the refusal.
func (h *Host) TrySRQ(pd driver.Handle, config driver.SRQConfig) (*SRQ, error) {
	config.Cookie = h.Serial()
	raw, err := h.Verbs.CreateSRQ(pd, config)
	if err != nil {
		return nil, err
	}
	return &SRQ{Object: h.own(stageSRQ, "DestroySRQ", raw.Handle, h.Verbs.DestroySRQ), Raw: raw, Cookie: config.Cookie}, nil
}

// NewDomain returns a private XRC domain.
func (h *Host) NewDomain() *Object {
	domain, err := h.TryDomain(xrcdriver.DomainConfig{})
	h.Must(err, "OpenDomain")
	return domain
}

// TryDomain opens an XRC domain, or returns the refusal.
func (h *Host) TryDomain(config xrcdriver.DomainConfig) (*Object, error) {
	domain, err := h.XRC.OpenDomain(h.Context, config)
	if err != nil {
		return nil, err
	}
	return h.own(stageDomain, "CloseDomain", domain, h.XRC.CloseDomain), nil
}

// NewXRCSRQ returns an SRQ of a domain.
func (h *Host) NewXRCSRQ(domain *Object, pd driver.Handle, cq *CQ, depth int) *SRQ {
	srq, err := h.TryXRCSRQ(domain, pd, cq, driver.SRQConfig{Depth: depth, MaxSGE: min(defaultSGE, h.Device.MaxSRQSGE)})
	h.Must(err, "xrc CreateSRQ")
	return srq
}

// TryXRCSRQ creates an SRQ of a domain with a new cookie, or returns the refusal.
func (h *Host) TryXRCSRQ(domain *Object, pd driver.Handle, cq *CQ, config driver.SRQConfig) (*SRQ, error) {
	config.Cookie = h.Serial()
	raw, err := h.XRC.CreateSRQ(domain.Handle, pd, cq.Handle, config)
	if err != nil {
		return nil, err
	}
	return &SRQ{h.own(stageSRQ, "DestroySRQ", raw.Handle, h.Verbs.DestroySRQ), raw.SRQ, config.Cookie, raw.Num}, nil
}

// Recv posts receives, which must all be accepted.
func (s *SRQ) Recv(wrs ...driver.RecvWR) { accepted(s.host, "PostRecv", s.Raw.PostRecv, wrs) }

func accepted[WR driver.SendWR | driver.RecvWR](h *Host, call string, post func([]WR) (int, error), wrs []WR) {
	n, err := post(wrs)
	h.Must(err, call)
	if n != len(wrs) {
		suite.Equal(h.T, h.name+"the requests that "+call+" accepted", len(wrs), n)
	}
}

// Query returns the SRQ's attributes.
func (s *SRQ) Query() driver.SRQAttr {
	attr, err := s.host.Verbs.QuerySRQ(s.Handle)
	s.host.Must(err, "QuerySRQ")
	return attr
}

// TryModify returns what the driver says to a change.
func (s *SRQ) TryModify(attr driver.SRQAttr, mask driver.SRQAttrMask) error {
	return s.host.Verbs.ModifySRQ(s.Handle, attr, mask)
}

// SetLimit arms the limit event.
func (s *SRQ) SetLimit(limit int) {
	s.host.Must(s.TryModify(driver.SRQAttr{Limit: limit}, driver.SRQAttrLimit), "ModifySRQ")
}
