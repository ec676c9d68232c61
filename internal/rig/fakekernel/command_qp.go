//go:build linux && (amd64 || arm64)

package fakekernel

import (
	"slices"

	"golang.org/x/sys/unix"

	"github.com/verbena/verbena/internal/kernel/uverbs/abi"
	"github.com/verbena/verbena/verbs/driver"
	xrcdriver "github.com/verbena/verbena/xrc/driver"
)

func checkCreateQP(c *Command, req *abi.ExCreateQP) {
	qp := &Object{Kind: QP, userHandle: req.UserHandle, Type: driver.QPType(req.QPType), SignalAll: req.SQSigAll != 0}
	c.create(qp)
	c.require(req.CompMask == 0)
	switch req.QPType {
	case abi.QPTXRCTgt:
		qp.Domain = c.lookup(XRCD, req.PDHandle)
		return
	case abi.QPTXRCIni:
		req.MaxRecvWR, req.MaxRecvSGE = 0, 0
		if c.Context.kernel.xrc == nil {
			c.refuse(unix.EOPNOTSUPP)
		}
	case abi.QPTRC, abi.QPTUC, abi.QPTUD:
		if req.IsSRQ != 0 {
			qp.SRQ = c.lookup(SRQ, req.SRQHandle)
			c.require(qp.SRQ.Domain == nil)
		}
		qp.RecvCQ = c.lookup(CQ, req.RecvCQHandle)
	default:
		c.refuse(unix.EINVAL)
	}
	qp.SendCQ, qp.PD = c.lookup(CQ, req.SendCQHandle), c.lookup(PD, req.PDHandle)
}

func createQP(c *Command, req *abi.ExCreateQP, resp *abi.ExCreateQPResp) (err error) {
	qp, k := c.Object, c.Context.kernel
	config := driver.QPConfig{
		Type: qp.Type, SendCQ: qp.SendCQ.backend(), RecvCQ: qp.RecvCQ.backend(), SRQ: qp.SRQ.backend(), Cookie: qp.cookie,
		Cap: driver.QPCap{SendDepth: int(req.MaxSendWR), SendSGE: int(req.MaxSendSGE), Inline: int(req.MaxInlineData)},
	}
	if qp.SRQ == nil {
		config.Cap.RecvDepth, config.Cap.RecvSGE = int(req.MaxRecvWR), int(req.MaxRecvSGE)
	}
	var made driver.QP
	switch qp.Type {
	case xrcdriver.TypeRecv:
		made, err = k.xrc.CreateRecvQP(qp.Domain.Backend, driver.QPConfig{Type: qp.Type, Cookie: qp.cookie})
	case xrcdriver.TypeSend:
		made, err = k.xrc.CreateSendQP(qp.PD.Backend, config)
	default:
		made, err = k.verbs.CreateQP(qp.PD.Backend, config)
	}
	if err != nil {
		return err
	}
	resp.ResponseLength = responseLength[abi.ExCreateQPResp](c)
	resp.Base = abi.CreateQPResp{
		QPHandle: qp.commitQP(made), QPN: made.Num, MaxSendWR: req.MaxSendWR, MaxRecvWR: req.MaxRecvWR,
		MaxSendSGE: req.MaxSendSGE, MaxRecvSGE: req.MaxRecvSGE, MaxInlineData: req.MaxInlineData,
	}
	return nil
}

func (o *Object) commitQP(made driver.QP) uint32 {
	k := o.Context.kernel
	o.Num, o.PostSend, o.PostRecv = made.Num, made.PostSend, made.PostRecv
	if k.qps[o.Num] == nil { // else this is a further handle of an XRC receive QP
		k.qps[o.Num] = o
	}
	return o.commit(made.Handle, func(h driver.Handle) error {
		if k.qps[o.Num] == o {
			delete(k.qps, o.Num)
		}
		return k.verbs.DestroyQP(h)
	})
}

func checkOpenQP(c *Command, req *abi.OpenQP) {
	c.create(&Object{Kind: QP, userHandle: req.UserHandle, Type: xrcdriver.TypeRecv, Domain: c.lookup(XRCD, req.PDHandle)})
	c.require(req.QPType == abi.QPTXRCTgt)
}

func openQP(c *Command, req *abi.OpenQP, resp *abi.CreateQPResp) error {
	qp := c.Object
	made, err := c.Context.kernel.xrc.OpenRecvQP(qp.Domain.Backend, req.QPN, driver.QPConfig{Type: qp.Type, Cookie: qp.cookie})
	if err != nil {
		return err
	}
	resp.QPHandle, resp.QPN = qp.commitQP(made), made.Num
	return nil
}

func checkModifyQP(c *Command, ex *abi.ExModifyQP) {
	const standardBits = driver.AttrRemoteQPN<<1 - 1
	req := &ex.Base
	mask := driver.AttrMask(req.AttrMask)
	if mask&^standardBits != 0 {
		c.refuse(unix.EOPNOTSUPP)
	}
	c.Object = c.lookup(QP, req.QPHandle)
	if mask&driver.AttrPort != 0 {
		c.requirePort(req.PortNum)
	}
	if mask&driver.AttrPath != 0 {
		c.requirePort(req.Dest.PortNum)
		c.require(mask&driver.AttrPort == 0 || req.PortNum == req.Dest.PortNum)
	}
	if mask&driver.AttrAltPath != 0 {
		c.requirePort(req.AltPortNum)
		c.require(req.AltPortNum == req.AltDest.PortNum)
	}
	c.require(mask&driver.AttrState == 0 || driver.QPState(req.QPState) <= driver.StateError)
	c.require(mask&driver.AttrCurrentState == 0 || driver.QPState(req.CurQPState) <= driver.StateError)
}

func modifyQP(c *Command, ex *abi.ExModifyQP, resp *abi.ExModifyQPResp) error {
	const psnMask = 1<<24 - 1 // the core warns of a longer one, and cuts it
	k, req := c.Context.kernel, &ex.Base
	mask := driver.AttrMask(req.AttrMask)
	switch c.Object.Type {
	case xrcdriver.TypeSend:
		mask &^= xrcdriver.SendTransport().Omit
	case xrcdriver.TypeRecv:
		mask &^= xrcdriver.RecvTransport().Omit
	default:
	}
	resp.ResponseLength = responseLength[abi.ExModifyQPResp](c)
	return k.verbs.ModifyQP(c.Object.Backend, driver.QPAttr{
		State: driver.QPState(req.QPState), CurrentState: driver.QPState(req.CurQPState), NotifyDrain: req.EnSQDAsyncNotify != 0,
		Access: driver.Access(req.QPAccessFlags), PKeyIndex: req.PkeyIndex, Port: req.PortNum, QKey: req.Qkey,
		Path: k.pathOf(req.Dest), MTU: driver.MTU(req.PathMTU), RemoteQPN: req.DestQPNum,
		Timeout: req.Timeout, Retries: req.RetryCnt, RNRRetries: req.RNRRetry, RNRTimer: req.MinRNRTimer,
		RecvPSN: req.RQPSN & psnMask, SendPSN: req.SQPSN & psnMask,
		InitiatorDepth: req.MaxRdAtomic, ResponderResources: req.MaxDestRdAtomic,
		AltPath: k.pathOf(req.AltDest), AltPKeyIndex: req.AltPkeyIndex, AltTimeout: req.AltTimeout,
		Migration: driver.MigrationState(req.PathMigState),
	}, mask)
}

func queryQP(c *Command, _ *abi.QueryQP, resp *abi.QueryQPResp) error {
	a, err := c.Context.kernel.verbs.QueryQP(c.Object.Backend)
	*resp = abi.QueryQPResp{
		QPState: uint8(a.State), CurQPState: uint8(a.State), SQDraining: bit(a.Draining), SQSigAll: bit(c.Object.SignalAll),
		MaxSendWR: uint32(a.Cap.SendDepth), MaxRecvWR: uint32(a.Cap.RecvDepth),
		MaxSendSGE: uint32(a.Cap.SendSGE), MaxRecvSGE: uint32(a.Cap.RecvSGE), MaxInlineData: uint32(a.Cap.Inline),
		QPAccessFlags: uint32(a.Access), PkeyIndex: a.PKeyIndex, PortNum: a.Port, Qkey: a.QKey,
		Dest: destOf(a.Path), PathMTU: uint8(a.MTU), DestQPNum: a.RemoteQPN,
		Timeout: a.Timeout, RetryCnt: a.Retries, RNRRetry: a.RNRRetries, MinRNRTimer: a.RNRTimer,
		RQPSN: a.RecvPSN, SQPSN: a.SendPSN, MaxRdAtomic: a.InitiatorDepth, MaxDestRdAtomic: a.ResponderResources,
		AltDest: destOf(a.AltPath), AltPkeyIndex: a.AltPKeyIndex, AltPortNum: a.AltPath.Port, AltTimeout: a.AltTimeout,
		PathMigState: uint8(a.Migration),
	}
	return err
}

// QPState returns the state of a QP in the backend.
func (o *Object) QPState() driver.QPState {
	attr, err := o.Context.kernel.verbs.QueryQP(o.Backend)
	if err != nil {
		return driver.StateError
	}
	return attr.State
}

func destroyQP(c *Command, _ *abi.DestroyQP, resp *abi.DestroyQPResp) error {
	if err := c.Object.destroy(); err != nil {
		return err
	}
	resp.EventsReported = c.Context.async.withdraw(c.Object)
	return nil
}

func attachMcast(c *Command, req *abi.AttachMcast, _ *none) error {
	qp, g := c.Object, group{req.GID, req.MLID}
	if slices.Contains(qp.groups, g) {
		return nil
	}
	if err := c.Context.kernel.verbs.AttachMulticast(qp.Backend, g.gid, g.lid); err != nil {
		return err
	}
	qp.groups = append(qp.groups, g)
	return nil
}

func detachMcast(c *Command, req *abi.DetachMcast, _ *none) error {
	qp := c.Object
	i := slices.Index(qp.groups, group{req.GID, req.MLID})
	if i < 0 {
		return unix.EINVAL
	}
	qp.groups = slices.Delete(qp.groups, i, i+1)
	return c.Context.kernel.verbs.DetachMulticast(qp.Backend, req.GID, req.MLID)
}

func (k *Kernel) pathOf(d abi.QPDest) driver.AHAttr {
	path := driver.AHAttr{Port: d.PortNum, LID: d.DLID, ServiceLevel: d.SL, PathBits: d.SrcPathBits, StaticRate: d.StaticRate}
	if d.IsGlobal != 0 {
		path.GID, path.GIDIndex, path.UDPPort = d.DGID, int(d.SGIDIndex), k.udpPort
		path.HopLimit, path.TrafficClass, path.FlowLabel = d.HopLimit, d.TrafficClass, d.FlowLabel
	}
	return path
}

func destOf(p driver.AHAttr) abi.QPDest {
	return abi.QPDest{
		PortNum: p.Port, DLID: p.LID, SL: p.ServiceLevel, SrcPathBits: p.PathBits, StaticRate: p.StaticRate,
		IsGlobal: bit(!p.GID.IsZero()), DGID: p.GID, SGIDIndex: uint8(p.GIDIndex),
		HopLimit: p.HopLimit, TrafficClass: p.TrafficClass, FlowLabel: p.FlowLabel,
	}
}

func bit(set bool) uint8 {
	if set {
		return 1
	}
	return 0
}
