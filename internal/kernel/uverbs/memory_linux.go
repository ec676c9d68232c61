package uverbs

import (
	"github.com/verbena/verbena/internal/kernel/uverbs/abi"
	"github.com/verbena/verbena/verbs/driver"
)

// PD is a protection domain.
type PD struct{ Object }

// Create makes the kernel's PD.
func (pd *PD) Create(u UData) error {
	var resp abi.AllocPDResp
	if err := pd.Context.Command(abi.CmdAllocPD, abi.Bytes(&abi.AllocPD{}), abi.Bytes(&resp), u); err != nil {
		return err
	}
	pd.created(resp.PDHandle, abi.CmdDeallocPD, abi.Bytes(&abi.DeallocPD{PDHandle: resp.PDHandle}), nil)
	return nil
}

// createWith runs a hook, or creates the object with no private bytes.
func createWith[T interface{ Create(UData) error }](hook func(T) error, object T) error {
	if hook == nil {
		return object.Create(UData{})
	}
	return hook(object)
}

func (c *Context) allocPD() (driver.Handle, error) {
	pd := &PD{Object{Context: c}}
	if err := createWith(c.hooks.AllocPD, pd); err != nil {
		return nil, pd.abandon(err)
	}
	return pd, nil
}

// MR is a memory region.
type MR struct {
	Object
	PD         *PD
	Config     driver.MRConfig
	LKey, RKey uint32
}

func (pd *PD) registerMR(config driver.MRConfig) (driver.MR, error) {
	c := pd.Context
	if err := c.CheckMR(&config); err != nil {
		return driver.MR{}, err
	}
	if check := c.hooks.CheckMR; check != nil {
		if err := check(&config); err != nil {
			return driver.MR{}, err
		}
	}
	var resp abi.RegMRResp
	var err error
	if config.Kind == driver.MemoryDMABuf {
		call := c.NewCall(abi.ObjectMR, abi.MethodRegDMABufMR).
			Object(abi.AttrRegDMABufMRHandle, 0).Object(abi.AttrRegDMABufMRPDHandle, pd.Handle).
			Uint64(abi.AttrRegDMABufMROffset, config.Offset).Uint64(abi.AttrRegDMABufMRLength, config.Length).
			Uint64(abi.AttrRegDMABufMRIOVA, config.IOVA).Uint32(abi.AttrRegDMABufMRFD, u32(config.FD)).
			Uint32(abi.AttrRegDMABufMRAccessFlags, uint32(config.Access)).
			Out(abi.AttrRegDMABufMRRespLkey, abi.Bytes(&resp.Lkey)).Out(abi.AttrRegDMABufMRRespRkey, abi.Bytes(&resp.Rkey))
		err = call.Run()
		resp.MRHandle = call.Handle(abi.AttrRegDMABufMRHandle)
	} else {
		cmd := abi.RegMR{Start: uint64(uintptr(config.Addr)), Length: config.Length, HCAVA: config.IOVA, PDHandle: pd.Handle, AccessFlags: uint32(config.Access)}
		err = c.Command(abi.CmdRegMR, abi.Bytes(&cmd), abi.Bytes(&resp), UData{})
	}
	if err != nil {
		return driver.MR{}, RegisterError(err, &config)
	}
	mr := &MR{Object: Object{Context: c}, PD: pd, Config: config, LKey: resp.Lkey, RKey: resp.Rkey}
	mr.created(resp.MRHandle, abi.CmdDeregMR, abi.Bytes(&abi.DeregMR{MRHandle: resp.MRHandle}), nil)
	return driver.MR{Handle: mr, LKey: mr.LKey, RKey: mr.RKey}, nil
}

// MW is a memory window.
type MW struct {
	Object
	PD   *PD
	Type driver.MWType
	RKey uint32 // the key that it was created with
}

// Create makes the kernel's window.
func (mw *MW) Create(u UData) error {
	var resp abi.AllocMWResp
	if err := mw.Context.Command(abi.CmdAllocMW, abi.Bytes(&abi.AllocMW{PDHandle: mw.PD.Handle, MWType: uint8(mw.Type)}), abi.Bytes(&resp), u); err != nil {
		return err
	}
	mw.RKey = resp.Rkey
	mw.created(resp.MWHandle, abi.CmdDeallocMW, abi.Bytes(&abi.DeallocMW{MWHandle: resp.MWHandle}), nil)
	return nil
}

func (pd *PD) allocMW(kind driver.MWType) (driver.MW, error) {
	if err := pd.Context.CheckMW(kind); err != nil {
		return driver.MW{}, err
	}
	mw := &MW{Object: Object{Context: pd.Context}, PD: pd, Type: kind}
	if err := createWith(pd.Context.hooks.AllocMW, mw); err != nil {
		return driver.MW{}, mw.abandon(err)
	}
	return driver.MW{Handle: mw, RKey: mw.RKey}, nil
}
