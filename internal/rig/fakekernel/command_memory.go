//go:build linux && (amd64 || arm64)

package fakekernel

import (
	"errors"
	"unsafe"

	"golang.org/x/sys/unix"

	"github.com/verbena/verbena/internal/kernel/uverbs/abi"
	"github.com/verbena/verbena/verbs/driver"
	xrcdriver "github.com/verbena/verbena/xrc/driver"
)

func allocPD(c *Command, _ *abi.AllocPD, resp *abi.AllocPDResp) error {
	pd, verbs := c.Object, c.Context.kernel.verbs
	backend, err := verbs.AllocPD(c.Context.hca)
	if err != nil {
		return err
	}
	pd.paths = map[driver.AHAttr]driver.Handle{}
	resp.PDHandle = pd.commit(backend, func(h driver.Handle) (err error) {
		for _, ah := range pd.paths {
			err = errors.Join(err, verbs.DestroyAH(ah))
		}
		clear(pd.paths)
		return errors.Join(err, verbs.DeallocPD(h))
	})
	return nil
}

// The access flags of the core: those that it knows, and those that a driver may ignore.
const knownAccess, optionalAccess = 0xff, 0x3ff << 20

func checkRegMR(c *Command, req *abi.RegMR) {
	access := driver.Access(req.AccessFlags)
	c.require(req.Start&pageMask == req.HCAVA&pageMask)
	c.require(access&(driver.RemoteWrite|driver.RemoteAtomic) == 0 || access&driver.LocalWrite != 0)
	c.require(access&^(knownAccess|optionalAccess) == 0)
	c.require(access&driver.OnDemand == 0)
	c.create(&Object{Kind: MR, PD: c.lookup(PD, req.PDHandle)})
}

// foreignMemory is a region in the address space of the caller. It ignores errors: a
// device that works on the pinned pages of a process that has unmapped them, or died,
// notices nothing either.
type foreignMemory struct {
	space driver.Memory
	start int64
}

func (m foreignMemory) ReadAt(b []byte, offset int64) (int, error) {
	_, _ = m.space.ReadAt(b, m.start+offset)
	return len(b), nil
}

func (m foreignMemory) WriteAt(b []byte, offset int64) (int, error) {
	_, _ = m.space.WriteAt(b, m.start+offset)
	return len(b), nil
}

// standIn checks the caller's memory, and maps as many pages, which nothing touches.
// The backend registers those, and is then redirected.
func (c *Command) standIn(start, length uint64, access driver.Access) ([]byte, error) {
	if err := c.Context.Memory.Check(start, length, access&(driver.LocalWrite|driver.WindowBind) != 0); err != nil {
		return nil, err
	}
	return unix.Mmap(-1, 0, int(start&pageMask+length), unix.PROT_READ|unix.PROT_WRITE, unix.MAP_PRIVATE|unix.MAP_ANONYMOUS|unix.MAP_NORESERVE)
}

func (c *Command) redirect(mr driver.Handle, start uint64) error {
	return c.Context.kernel.verbs.RedirectMR(mr, foreignMemory{c.Context.Memory.file, int64(start)})
}

func regMR(c *Command, req *abi.RegMR, resp *abi.RegMRResp) error {
	mr, verbs := c.Object, c.Context.kernel.verbs
	access := driver.Access(req.AccessFlags) &^ optionalAccess
	pages, err := c.standIn(req.Start, req.Length, access)
	if err != nil {
		return err
	}
	made, err := verbs.RegisterMR(mr.PD.Backend, driver.MRConfig{
		Addr: unsafe.Pointer(&pages[0]), Length: req.Length, IOVA: req.HCAVA, FD: -1, Access: access,
	})
	if err != nil {
		return errors.Join(err, unix.Munmap(pages))
	}
	if err := c.redirect(made.Handle, req.Start); err != nil {
		return errors.Join(err, verbs.DeregisterMR(made.Handle), unix.Munmap(pages))
	}
	mr.pages = pages
	mr.LKey, mr.RKey, resp.Lkey, resp.Rkey = made.LKey, made.RKey, made.LKey, made.RKey
	resp.MRHandle = mr.commit(made.Handle, func(driver.Handle) error {
		if err := verbs.DeregisterMR(mr.Backend); err != nil { // reregMR may have replaced it
			return err
		}
		return unix.Munmap(mr.pages)
	})
	return nil
}

// The flags of a reregistration. The rig knows only those that give the access.
const reregMemory, reregPD, reregAccess = 1, 2, 4

func checkReregMR(c *Command, req *abi.ReregMR) {
	c.require(req.Flags&reregAccess != 0 && req.Flags&^(reregMemory|reregPD|reregAccess) == 0)
	c.require(req.Flags&reregMemory == 0 || req.Start&pageMask == req.HCAVA&pageMask)
	c.Object = c.lookup(MR, req.MRHandle)
	if req.Flags&reregPD != 0 {
		c.lookup(PD, req.PDHandle)
	}
}

func reregMR(c *Command, req *abi.ReregMR, resp *abi.ReregMRResp) (err error) {
	mr, pd := c.Object, c.Object.PD
	if req.Flags&reregPD != 0 {
		pd = c.lookup(PD, req.PDHandle)
	}
	change := driver.MRChange{PD: pd.Backend, Access: driver.Access(req.AccessFlags) &^ optionalAccess}
	var pages []byte
	if req.Flags&reregMemory != 0 {
		pages, err = c.standIn(req.Start, req.Length, change.Access)
		if err != nil {
			return err
		}
		defer func() { _ = unix.Munmap(pages) }() // those that the region does not have in the end
		change.Addr = unsafe.Pointer(&pages[0])
		change.Length, change.IOVA = req.Length, req.HCAVA
	}
	made, err := c.Context.kernel.verbs.ReregisterMR(mr.Backend, change)
	if err != nil {
		return err
	}
	mr.PD.users--
	pd.users++
	mr.PD, mr.Backend = pd, made.Handle
	resp.Lkey, resp.Rkey = made.LKey, made.RKey
	if pages == nil {
		return nil
	}
	mr.pages, pages = pages, mr.pages
	return c.redirect(made.Handle, req.Start)
}

func checkAllocMW(c *Command, req *abi.AllocMW) {
	c.create(&Object{Kind: MW, PD: c.lookup(PD, req.PDHandle)})
	c.require(driver.MWType(req.MWType) == driver.MWType1 || driver.MWType(req.MWType) == driver.MWType2)
}

func allocMW(c *Command, req *abi.AllocMW, resp *abi.AllocMWResp) error {
	mw, verbs := c.Object, c.Context.kernel.verbs
	made, err := verbs.AllocMW(mw.PD.Backend, driver.MWType(req.MWType))
	if err != nil {
		return err
	}
	mw.RKey, resp.Rkey = made.RKey, made.RKey
	resp.MWHandle = mw.commit(made.Handle, verbs.DeallocMW)
	return nil
}

func checkCreateAH(c *Command, req *abi.CreateAH) {
	c.requirePort(req.Attr.PortNum)
	c.create(&Object{Kind: AH, PD: c.lookup(PD, req.PDHandle)})
}

func createAH(c *Command, req *abi.CreateAH, resp *abi.CreateAHResp) error {
	k, a := c.Context.kernel, req.Attr
	backend, err := k.verbs.CreateAH(c.Object.PD.Backend, k.pathOf(abi.QPDest{
		DGID: a.GRH.DGID, FlowLabel: a.GRH.FlowLabel, SGIDIndex: a.GRH.SGIDIndex, HopLimit: a.GRH.HopLimit,
		TrafficClass: a.GRH.TrafficClass, DLID: a.DLID, SL: a.SL, SrcPathBits: a.SrcPathBits,
		StaticRate: a.StaticRate, IsGlobal: a.IsGlobal, PortNum: a.PortNum,
	}))
	if err != nil {
		return err
	}
	resp.AHHandle = c.Object.commit(backend, k.verbs.DestroyAH)
	return nil
}

func openXRCD(c *Command, req *abi.OpenXRCD, resp *abi.OpenXRCDResp) error {
	xrc := c.Context.kernel.xrc
	if xrc == nil {
		return unix.EOPNOTSUPP
	}
	config := xrcdriver.DomainConfig{Create: true}
	if req.FD != -1 {
		if c.Context.caller.file(req.FD) == (fileID{}) {
			return unix.EBADF
		}
		config = xrcdriver.DomainConfig{
			Path: c.Context.caller.path(req.FD), Create: req.Oflags&unix.O_CREAT != 0, Exclusive: req.Oflags&unix.O_EXCL != 0,
		}
	}
	backend, err := xrc.OpenDomain(c.Context.hca, config)
	switch {
	case err == nil:
		resp.XRCDHandle = c.Object.commit(backend, xrc.CloseDomain)
		return nil
	case !config.Create: // the file has no domain
		return unix.EAGAIN
	case config.Exclusive: // it has one
		return unix.EINVAL
	}
	return err
}
