package uverbs

import (
	core "github.com/verbena/verbena/internal/kernel/uverbs"
	"github.com/verbena/verbena/internal/kernel/uverbs/abi"
	"github.com/verbena/verbena/verbs/driver"
	xrc "github.com/verbena/verbena/xrc/driver"
)

// XRCD is an XRC domain.
type XRCD struct{ Object }

func (c *Context) openXRCD(config xrc.DomainConfig) (driver.Handle, error) {
	var resp abi.OpenXRCDResp
	err := core.WithDomainFile(config, func(fd int32, flags uint32) error {
		return c.command(abi.CmdOpenXRCD, Bytes(&abi.OpenXRCD{FD: fd, Oflags: flags}), Bytes(&resp), UData{})
	})
	if err != nil {
		return nil, err
	}
	domain := &XRCD{Object{Context: c}}
	domain.created(resp.XRCDHandle, abi.CmdCloseXRCD, Bytes(&abi.CloseXRCD{XRCDHandle: resp.XRCDHandle}), nil)
	return domain, nil
}

func xrcTable() *xrc.Table {
	return &xrc.Table{
		OpenDomain: func(h driver.Handle, config xrc.DomainConfig) (driver.Handle, error) {
			return h.(*Context).openXRCD(config)
		},
		CloseDomain: destroy,
		CreateSRQ: func(domain, pd, cq driver.Handle, config driver.SRQConfig) (xrc.SRQ, error) {
			srq, num, err := pd.(*PD).createSRQ(config, domain.(*XRCD), cq.(*CQ))
			return xrc.SRQ{SRQ: srq, Num: num}, err
		},
		CreateSendQP: func(h driver.Handle, config driver.QPConfig) (driver.QP, error) {
			pd := h.(*PD)
			return pd.Context.createQP(&QP{PD: pd}, config, true, pd.Context.hooks.CreateQP)
		},
		CreateRecvQP: func(h driver.Handle, config driver.QPConfig) (driver.QP, error) {
			domain := h.(*XRCD)
			return domain.Context.createQP(&QP{XRCD: domain}, config, true, domain.Context.hooks.CreateQP)
		},
		OpenRecvQP: func(h driver.Handle, num uint32, config driver.QPConfig) (driver.QP, error) {
			domain := h.(*XRCD)
			return domain.Context.createQP(&QP{XRCD: domain}, config, true, func(qp *QP) error {
				cmd := abi.OpenQP{UserHandle: config.Cookie, PDHandle: domain.Handle, QPN: num, QPType: abi.QPTXRCTgt}
				return qp.obtain(abi.CmdOpenQP, Bytes(&cmd), UData{})
			})
		},
	}
}
