package uverbs

import (
	"errors"
	"sync/atomic"

	core "github.com/verbena/verbena/internal/kernel/uverbs"
	"github.com/verbena/verbena/internal/kernel/uverbs/abi"
	"github.com/verbena/verbena/verbs/driver"
)

// PD is a protection domain.
type PD struct{ Object }

// Create makes the kernel's PD.
func (pd *PD) Create(u UData) error {
	var resp abi.AllocPDResp
	if err := pd.Context.command(abi.CmdAllocPD, Bytes(&abi.AllocPD{}), Bytes(&resp), u); err != nil {
		return err
	}
	pd.created(resp.PDHandle, abi.CmdDeallocPD, Bytes(&abi.DeallocPD{PDHandle: resp.PDHandle}), nil)
	return nil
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
	PD *PD
	// Config is what Create asks for. The driver may change it before.
	Config driver.MRConfig
	// Create sets these two.
	LKey, RKey uint32
}

// Create has the kernel register the region.
func (mr *MR) Create(u UData) error {
	register := mr.registerMemory
	if mr.Config.Kind == driver.MemoryDMABuf {
		register = mr.registerDMABuf
	}
	var resp abi.RegMRResp
	if err := register(&resp, u); err != nil {
		return core.RegisterError(err, &mr.Config)
	}
	mr.LKey, mr.RKey = resp.Lkey, resp.Rkey
	mr.created(resp.MRHandle, abi.CmdDeregMR, Bytes(&abi.DeregMR{MRHandle: resp.MRHandle}), nil)
	return nil
}

func (mr *MR) registerMemory(resp *abi.RegMRResp, u UData) error {
	config := &mr.Config
	cmd := abi.RegMR{Start: uint64(uintptr(config.Addr)), Length: config.Length, HCAVA: config.IOVA, PDHandle: mr.PD.Handle, AccessFlags: uint32(config.Access)}
	return mr.Context.newCommand(abi.CmdRegMR, Bytes(&cmd), Bytes(resp), u).Run()
}

func (mr *MR) registerDMABuf(resp *abi.RegMRResp, u UData) error {
	config := &mr.Config
	call := mr.Context.NewCall(abi.ObjectMR, abi.MethodRegDMABufMR).
		Object(abi.AttrRegDMABufMRHandle, 0).Object(abi.AttrRegDMABufMRPDHandle, mr.PD.Handle).
		Uint64(abi.AttrRegDMABufMROffset, config.Offset).Uint64(abi.AttrRegDMABufMRLength, config.Length).
		Uint64(abi.AttrRegDMABufMRIOVA, config.IOVA).Uint32(abi.AttrRegDMABufMRFD, u32(config.FD)).
		Uint32(abi.AttrRegDMABufMRAccessFlags, uint32(config.Access)).
		Out(abi.AttrRegDMABufMRRespLkey, Bytes(&resp.Lkey)).Out(abi.AttrRegDMABufMRRespRkey, Bytes(&resp.Rkey)).udata(u)
	err := call.Run()
	resp.MRHandle = call.Handle(abi.AttrRegDMABufMRHandle)
	return err
}

func (pd *PD) registerMR(config driver.MRConfig) (driver.MR, error) {
	if err := pd.Context.limits.CheckMR(&config); err != nil {
		return driver.MR{}, err
	}
	mr := &MR{Object: Object{Context: pd.Context}, PD: pd, Config: config}
	if err := createWith(pd.Context.hooks.RegisterMR, mr); err != nil {
		return driver.MR{}, mr.abandon(err)
	}
	return driver.MR{Handle: mr, LKey: mr.LKey, RKey: mr.RKey}, nil
}

// canReregister asks for no change, which a kernel that has the command finds invalid.
func (c *Context) canReregister() bool {
	return errors.Is(c.command(abi.CmdReregMR, Bytes(&abi.ReregMR{}), Bytes(&abi.ReregMRResp{}), UData{}), driver.ErrInvalid)
}

func (mr *MR) reregister(change driver.MRChange) (driver.MR, error) {
	pd := change.PD.(*PD)
	config, flags, err := mr.Context.limits.PlanChange(mr.Config, change, pd == mr.PD)
	if err != nil {
		return driver.MR{}, err
	}
	cmd := abi.ReregMR{
		MRHandle: mr.Handle, Flags: u32(flags), PDHandle: pd.Handle, AccessFlags: uint32(config.Access),
		Start: uint64(uintptr(config.Addr)), Length: config.Length, HCAVA: config.IOVA,
	}
	var resp abi.ReregMRResp
	if err := mr.Context.newCommand(abi.CmdReregMR, Bytes(&cmd), Bytes(&resp), UData{}).Run(); err != nil {
		return driver.MR{}, core.RegisterError(err, &config)
	}
	mr.PD = pd
	mr.Config = config
	mr.LKey, mr.RKey = resp.Lkey, resp.Rkey
	return driver.MR{Handle: mr, LKey: mr.LKey, RKey: mr.RKey}, nil
}

// MW is a memory window.
type MW struct {
	Object
	PD   *PD
	Type driver.MWType
	RKey uint32 // the key that it was created with

	key atomic.Uint32 // that of the last bind, which any QP may post
}

// Create makes the kernel's window.
func (mw *MW) Create(u UData) error {
	var resp abi.AllocMWResp
	if err := mw.Context.command(abi.CmdAllocMW, Bytes(&abi.AllocMW{PDHandle: mw.PD.Handle, MWType: uint8(mw.Type)}), Bytes(&resp), u); err != nil {
		return err
	}
	mw.RKey = resp.Rkey
	mw.key.Store(resp.Rkey)
	mw.created(resp.MWHandle, abi.CmdDeallocMW, Bytes(&abi.DeallocMW{MWHandle: resp.MWHandle}), nil)
	return nil
}

func (pd *PD) allocMW(kind driver.MWType) (driver.MW, error) {
	if err := pd.Context.limits.CheckMW(kind); err != nil {
		return driver.MW{}, err
	}
	mw := &MW{Object: Object{Context: pd.Context}, PD: pd, Type: kind}
	if err := createWith(pd.Context.hooks.AllocMW, mw); err != nil {
		return driver.MW{}, mw.abandon(err)
	}
	return driver.MW{Handle: mw, RKey: mw.RKey}, nil
}

// Binding is what a request needs besides the fields of a [driver.Bind].
type Binding struct {
	_    struct{}
	Type driver.MWType
	// LKey is that of the region, or 0 if there is none.
	LKey uint32
	// OldRKey is the window's key before this bind.
	OldRKey uint32
}

// ResolveBind checks a bind, and records the window's new key. The driver calls it
// when nothing else can keep it from posting the bind. It does not allocate.
func ResolveBind(bind *driver.Bind) (Binding, error) {
	mw := bind.MW.(*MW)
	resolved := Binding{Type: mw.Type}
	var err error
	if bind.Length == 0 {
		err = core.CheckBind(bind, mw.Type, nil, false)
	} else {
		mr := bind.MR.(*MR)
		resolved.LKey = mr.LKey
		err = core.CheckBind(bind, mw.Type, &mr.Config, mr.PD == mw.PD)
	}
	if err != nil {
		return Binding{}, err
	}
	resolved.OldRKey = mw.key.Swap(bind.RKey)
	return resolved, nil
}
