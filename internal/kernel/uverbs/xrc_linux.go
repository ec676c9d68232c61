package uverbs

import (
	"fmt"

	"golang.org/x/sys/unix"

	"github.com/verbena/verbena/internal/kernel/uverbs/abi"
	"github.com/verbena/verbena/verbs/driver"
	xrc "github.com/verbena/verbena/xrc/driver"
)

// XRCD is an XRC domain.
type XRCD struct{ Object }

// WithDomainFile calls open with the descriptor and the flags that stand for the
// config. The kernel holds on to the file itself.
func WithDomainFile(config xrc.DomainConfig, open func(fd int32, flags uint32) error) error {
	if config.Path == "" {
		return open(-1, unix.O_CREAT)
	}
	fd, err := unix.Open(config.Path, unix.O_RDONLY|unix.O_CLOEXEC|unix.O_NONBLOCK, 0)
	if err != nil {
		return fmt.Errorf("%w: open %s: %w", driver.ErrInvalid, config.Path, err)
	}
	defer unix.Close(fd) //nolint:errcheck // nothing was written
	var flags uint32
	if config.Create {
		flags = unix.O_CREAT
		if config.Exclusive {
			flags |= unix.O_EXCL
		}
	}
	return DomainError(open(int32(fd), flags), config.Path, flags&unix.O_EXCL != 0)
}

func (c *Context) openXRCD(config xrc.DomainConfig) (driver.Handle, error) {
	var resp abi.OpenXRCDResp
	err := WithDomainFile(config, func(fd int32, flags uint32) error {
		return c.Command(abi.CmdOpenXRCD, abi.Bytes(&abi.OpenXRCD{FD: fd, Oflags: flags}), abi.Bytes(&resp), UData{})
	})
	if err != nil {
		return nil, err
	}
	domain := &XRCD{Object{Context: c}}
	domain.created(resp.XRCDHandle, abi.CmdCloseXRCD, abi.Bytes(&abi.CloseXRCD{XRCDHandle: resp.XRCDHandle}), nil)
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
				return qp.obtain(abi.CmdOpenQP, abi.Bytes(&cmd), UData{})
			})
		},
	}
}
