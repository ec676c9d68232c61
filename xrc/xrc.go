// Package xrc is the extended reliable connection: one send QP reaches every
// shared receive queue of a domain on the peer, so a host needs one connection
// for each peer host, not for each peer process.
//
// The receiver opens a domain, and creates SRQs and a receive QP in it:
//
//	domain, err := xrc.OpenDomain(hca, xrc.DomainConfig{})
//	srq, err := domain.CreateSRQ(pd, cq, verbs.SRQConfig{})
//	recv, err := domain.CreateRecvQP(verbs.QPConfig{})
//
// The sender creates a send QP. Both connect as RC does, and each request names
// an SRQ:
//
//	send, err := xrc.CreateSendQP(pd, verbs.QPConfig{SendCQ: cq})
//	err = send.Connect(peer)
//	n, err := send.PostSend(verbs.SendWR{Op: verbs.OpSend, SGL: sgl, RemoteSRQ: num})
//
// XRC is an interface of its own. On a device that lacks it, OpenDomain and
// CreateSendQP return an error that wraps iface.ErrNoInterface.
package xrc

import (
	"fmt"
	"path/filepath"

	"github.com/verbena/verbena/iface"
	"github.com/verbena/verbena/verbs"
	verbsdriver "github.com/verbena/verbena/verbs/driver"
	"github.com/verbena/verbena/xrc/driver"
)

// The types of XRC QP, as verbs.QP.Type and verbs.Endpoint give them.
const (
	TypeSend = driver.TypeSend
	TypeRecv = driver.TypeRecv
)

// DomainConfig describes a domain to open. The zero value is a new, private one.
type DomainConfig struct {
	_ [0]func() // no ==, so that any field can be added
	// Path names an existing file. All who name the same file on one device
	// share a domain.
	Path string
	// Create makes the file's domain if it has none. With Exclusive too, it is
	// an error if it has one.
	Create, Exclusive bool
}

// Domain is a set of SRQs, and of receive QPs that can deliver to them. It closes
// with its Context.
type Domain struct {
	hca      *verbs.Context
	table    *driver.Table
	resource *verbs.Resource
}

func failed(call string, err error) error { return fmt.Errorf("xrc: %s: %w", call, err) }

// OpenDomain opens a domain.
func OpenDomain(hca *verbs.Context, config DomainConfig) (*Domain, error) {
	want := driver.DomainConfig{Create: config.Create, Exclusive: config.Exclusive}
	if config.Path != "" {
		var err error
		if want.Path, err = filepath.Abs(config.Path); err != nil {
			return nil, failed("OpenDomain", err)
		}
	}
	ref, err := iface.Query(hca, driver.Def, iface.V(1, 0))
	if err != nil {
		return nil, failed("OpenDomain", err)
	}
	resource, err := hca.Adopt("XRC domain", func(h []verbsdriver.Handle) (verbsdriver.Handle, error) {
		return ref.Table.OpenDomain(h[0], want)
	}, func(domain verbsdriver.Handle) error {
		defer ref.Release() // the Context's own reference outlasts a second try
		return ref.Table.CloseDomain(domain)
	}, hca)
	if err != nil {
		ref.Release()
		return nil, failed("OpenDomain", err)
	}
	return &Domain{hca, ref.Table, resource}, nil
}

func (d *Domain) String() string { return d.resource.String() }

// Close closes the domain. While it has an open SRQ or QP, it refuses with
// verbs.ErrBusy.
func (d *Domain) Close() error { return d.resource.Close() }

// SRQ is a shared receive queue that senders name by its number.
type SRQ struct {
	*verbs.SRQ
	num uint32
}

// Num returns what a sender puts in verbs.SendWR.RemoteSRQ.
func (s *SRQ) Num() uint32 { return s.num }

// CreateSRQ returns an SRQ whose receives complete into cq. Writes, reads and
// atomics that name it reach the regions of pd.
func (d *Domain) CreateSRQ(pd *verbs.PD, cq *verbs.CQ, config verbs.SRQConfig) (*SRQ, error) {
	if pd == nil {
		return nil, failed("CreateSRQ", fmt.Errorf("%w: the PD is nil", verbs.ErrInvalid))
	}
	s := new(SRQ)
	var err error
	s.SRQ, err = pd.AdoptSRQ(config, func(config verbsdriver.SRQConfig, h []verbsdriver.Handle) (verbsdriver.SRQ, error) {
		got, err := d.table.CreateSRQ(h[1], h[0], h[2], config)
		s.num = got.Num
		return got.SRQ, err
	}, d.resource, cq)
	if err != nil {
		return nil, failed("CreateSRQ", err)
	}
	return s, nil
}

// CreateSendQP returns a QP that has only a send queue, in state INIT. It
// connects to a receive QP.
func CreateSendQP(pd *verbs.PD, config verbs.QPConfig) (*verbs.QP, error) {
	if pd == nil || config.SendCQ == nil || config.RecvCQ != nil || config.SRQ != nil {
		return nil, failed("CreateSendQP", fmt.Errorf("%w: a send QP needs a PD and SendCQ, and takes neither RecvCQ nor SRQ", verbs.ErrInvalid))
	}
	ref, err := iface.Query(pd.Context(), driver.Def, iface.V(1, 0))
	if err != nil {
		return nil, failed("CreateSendQP", err)
	}
	defer ref.Release()
	qp, err := pd.Context().AdoptQP(driver.SendTransport(), config, func(config verbsdriver.QPConfig, h []verbsdriver.Handle) (verbsdriver.QP, error) {
		return ref.Table.CreateSendQP(h[0], config)
	}, pd)
	if err != nil {
		return nil, failed("CreateSendQP", err)
	}
	return qp, nil
}

// CreateRecvQP returns a QP that has no queues, in state INIT. It connects to a
// send QP, and delivers to the SRQs of the domain.
func (d *Domain) CreateRecvQP(config verbs.QPConfig) (*verbs.QP, error) {
	if config.SendCQ != nil || config.RecvCQ != nil || config.SRQ != nil {
		return nil, failed("CreateRecvQP", fmt.Errorf("%w: a receive QP takes no CQ and no SRQ; each request names its SRQ", verbs.ErrInvalid))
	}
	return d.recvQP("CreateRecvQP", config, d.table.CreateRecvQP)
}

// OpenRecvQP returns another handle to the domain's receive QP of that number.
// The QP lives until its last handle is closed.
func (d *Domain) OpenRecvQP(num uint32) (*verbs.QP, error) {
	return d.recvQP("OpenRecvQP", verbs.QPConfig{StayInReset: true}, func(domain verbsdriver.Handle, config verbsdriver.QPConfig) (verbsdriver.QP, error) {
		return d.table.OpenRecvQP(domain, num, config)
	})
}

func (d *Domain) recvQP(call string, config verbs.QPConfig, create func(verbsdriver.Handle, verbsdriver.QPConfig) (verbsdriver.QP, error)) (*verbs.QP, error) {
	qp, err := d.hca.AdoptQP(driver.RecvTransport(), config, func(config verbsdriver.QPConfig, h []verbsdriver.Handle) (verbsdriver.QP, error) {
		return create(h[0], config)
	}, d.resource)
	if err != nil {
		return nil, failed(call, err)
	}
	return qp, nil
}
