package uverbs

import (
	"errors"
	"fmt"

	"github.com/verbena/verbena/internal/kernel/uverbs/abi"
	"github.com/verbena/verbena/verbs/driver"
)

// SRQ is a shared receive queue.
type SRQ struct {
	Object
	PD *PD
	// An XRC SRQ has these two.
	XRCD *XRCD
	CQ   *CQ
	// Config is what Create asks for. The driver may change it before.
	Config driver.SRQConfig
	// Create sets these three, and the driver may change them afterwards.
	Depth, MaxSGE int
	Num           uint32

	// The driver sets PostRecv, and may set Change, which then gets every
	// change. It calls Modify, and for a new depth moves to the new ring and sets Depth.
	PostRecv func(wrs []driver.RecvWR) (int, error)
	Change   func(attr driver.SRQAttr, mask driver.SRQAttrMask) error
}

// Create makes the kernel's SRQ.
func (s *SRQ) Create(u UData) error {
	depth, sges := u32(s.Config.Depth), u32(s.Config.MaxSGE)
	cmd, in := abi.CmdCreateSRQ, Bytes(&abi.CreateSRQ{UserHandle: s.Config.Cookie, PDHandle: s.PD.Handle, MaxWR: depth, MaxSGE: sges})
	if s.XRCD != nil {
		cmd, in = abi.CmdCreateXSRQ, Bytes(&abi.CreateXSRQ{
			UserHandle: s.Config.Cookie, SRQType: abi.SRQTXRC, PDHandle: s.PD.Handle, MaxWR: depth, MaxSGE: sges, XRCDHandle: s.XRCD.Handle, CQHandle: s.CQ.Handle,
		})
	}
	var resp abi.CreateSRQResp
	if err := s.Context.command(cmd, in, Bytes(&resp), u); err != nil {
		return err
	}
	s.Depth = int(resp.MaxWR)
	s.MaxSGE = int(resp.MaxSGE)
	s.Num = resp.SRQN
	s.created(resp.SRQHandle, abi.CmdDestroySRQ, Bytes(&abi.DestroySRQ{SRQHandle: resp.SRQHandle}), Bytes(&abi.DestroySRQResp{}))
	return nil
}

// Modify has the kernel change the SRQ.
func (s *SRQ) Modify(attr driver.SRQAttr, mask driver.SRQAttrMask, u UData) error {
	cmd := abi.ModifySRQ{SRQHandle: s.Handle, AttrMask: uint32(mask), MaxWR: u32(attr.Depth), SRQLimit: u32(attr.Limit)}
	return s.Context.command(abi.CmdModifySRQ, Bytes(&cmd), nil, u)
}

func (pd *PD) createSRQ(config driver.SRQConfig, domain *XRCD, cq *CQ) (driver.SRQ, uint32, error) {
	if err := pd.Context.limits.CheckSRQ(config); err != nil {
		return driver.SRQ{}, 0, err
	}
	s := &SRQ{Object: Object{Context: pd.Context}, PD: pd, XRCD: domain, CQ: cq, Config: config}
	if err := createWith(pd.Context.hooks.CreateSRQ, s); err != nil {
		return driver.SRQ{}, 0, s.abandon(err)
	}
	return driver.SRQ{Handle: s, Depth: s.Depth, MaxSGE: s.MaxSGE, PostRecv: s.PostRecv}, s.Num, nil
}

func (s *SRQ) modify(attr driver.SRQAttr, mask driver.SRQAttrMask) error {
	switch err := s.Context.limits.CheckModifySRQ(s.Depth, attr, mask); {
	case err != nil:
		return err
	case s.Change != nil:
		return s.Change(attr, mask)
	case mask&driver.SRQAttrDepth != 0:
		return fmt.Errorf("the driver cannot resize an SRQ: %w", errors.ErrUnsupported)
	}
	return s.Modify(attr, mask, UData{})
}

func (s *SRQ) query() (driver.SRQAttr, error) {
	var resp abi.QuerySRQResp
	if err := s.Context.command(abi.CmdQuerySRQ, Bytes(&abi.QuerySRQ{SRQHandle: s.Handle}), Bytes(&resp), UData{}); err != nil {
		return driver.SRQAttr{}, err
	}
	if s.Change != nil {
		// Depth may be changing, so the kernel's word is the one to go by.
		return driver.SRQAttr{Depth: int(resp.MaxWR), MaxSGE: s.MaxSGE, Limit: int(resp.SRQLimit)}, nil
	}
	return driver.SRQAttr{Depth: s.Depth, MaxSGE: s.MaxSGE, Limit: int(resp.SRQLimit)}, nil
}
