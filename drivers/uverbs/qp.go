package uverbs

import (
	core "github.com/verbena/verbena/internal/kernel/uverbs"
	"github.com/verbena/verbena/internal/kernel/uverbs/abi"
	"github.com/verbena/verbena/verbs/driver"
)

// QP is a queue pair. What its type does not have is nil.
type QP struct {
	Object
	PD             *PD
	XRCD           *XRCD
	SendCQ, RecvCQ *CQ
	SRQ            *SRQ
	// Config is what Create asks for. The driver may change its Cap before.
	Config driver.QPConfig
	// Create sets these two, and the driver may change Cap afterwards.
	Num uint32
	Cap driver.QPCap

	// The driver sets a post function for each queue that the QP has.
	PostSend func(wrs []driver.SendWR) (int, error)
	PostRecv func(wrs []driver.RecvWR) (int, error)
	// Change, if set, gets every change of the QP once it has been checked. It
	// calls Modify, and does the driver's part, such as emptying the rings on a
	// move to RESET.
	Change func(attr *driver.QPAttr, mask driver.AttrMask) error

	tracker core.Tracker
}

// Create makes the kernel's QP.
func (qp *QP) Create(u UData) error {
	size := qp.Config.Cap
	cmd := abi.CreateQP{
		UserHandle: qp.Config.Cookie, QPType: uint8(qp.Config.Type),
		MaxSendWR: u32(size.SendDepth), MaxRecvWR: u32(size.RecvDepth),
		MaxSendSGE: u32(size.SendSGE), MaxRecvSGE: u32(size.RecvSGE), MaxInlineData: u32(size.Inline),
	}
	if qp.XRCD != nil {
		cmd.PDHandle = qp.XRCD.Handle
	} else {
		cmd.PDHandle, cmd.SendCQHandle = qp.PD.Handle, qp.SendCQ.Handle
	}
	if qp.RecvCQ != nil {
		cmd.RecvCQHandle = qp.RecvCQ.Handle
	}
	if qp.SRQ != nil {
		cmd.IsSRQ, cmd.SRQHandle = 1, qp.SRQ.Handle
	}
	return qp.obtain(abi.CmdCreateQP, Bytes(&cmd), u)
}

// obtain runs a command that gives a handle to a QP.
func (qp *QP) obtain(cmd abi.Cmd, in []byte, u UData) error {
	var resp abi.CreateQPResp
	if err := qp.Context.command(cmd, in, Bytes(&resp), u); err != nil {
		return err
	}
	qp.Num = resp.QPN
	qp.Cap = driver.QPCap{
		SendDepth: int(resp.MaxSendWR), RecvDepth: int(resp.MaxRecvWR),
		SendSGE: int(resp.MaxSendSGE), RecvSGE: int(resp.MaxRecvSGE), Inline: int(resp.MaxInlineData),
	}
	qp.created(resp.QPHandle, abi.CmdDestroyQP, Bytes(&abi.DestroyQP{QPHandle: resp.QPHandle}), Bytes(&abi.DestroyQPResp{}))
	return nil
}

// Doorbell returns the call that has the kernel look at the send queue, for a
// device that has no register for that: a command to post, with no requests.
func (qp *QP) Doorbell() *Call {
	return qp.Context.newCommand(abi.CmdPostSend, Bytes(&abi.PostSend{QPHandle: qp.Handle, WQESize: abi.SendWRSize}), Bytes(&abi.PostSendResp{}), UData{})
}

// createQP completes a QP that has its PD or its XRCD, through create.
func (c *Context) createQP(qp *QP, config driver.QPConfig, viaXRC bool, create func(*QP) error) (driver.QP, error) {
	transport, err := c.limits.CheckQP(&config, viaXRC)
	if err != nil {
		return driver.QP{}, err
	}
	qp.Context = c
	qp.Config = config
	qp.tracker = core.Tracker{Transport: transport}
	qp.SendCQ, _ = config.SendCQ.(*CQ)
	qp.RecvCQ, _ = config.RecvCQ.(*CQ)
	qp.SRQ, _ = config.SRQ.(*SRQ)
	if err := createWith(create, qp); err != nil {
		return driver.QP{}, qp.abandon(c.limits.CreateQPError(err, &config))
	}
	return driver.QP{Handle: qp, Num: qp.Num, Cap: qp.Cap, PostSend: qp.PostSend, PostRecv: qp.PostRecv}, nil
}

func (qp *QP) modify(attr *driver.QPAttr, mask driver.AttrMask) error {
	if err := qp.Context.limits.CheckModify(&qp.tracker, attr, mask, qp.Query); err != nil {
		return err
	}
	var err error
	if qp.Change != nil {
		err = qp.Change(attr, mask)
	} else {
		err = qp.Modify(attr, mask, UData{})
	}
	if err == nil {
		qp.tracker.Modified(attr, mask)
	}
	return err
}

// Modify has the kernel change the QP. It checks nothing itself.
func (qp *QP) Modify(attr *driver.QPAttr, mask driver.AttrMask, u UData) error {
	// The kernel, too, reads only what the mask names.
	cmd := abi.ModifyQP{
		QPHandle: qp.Handle, AttrMask: uint32(mask), QPState: uint8(attr.State), CurQPState: uint8(attr.CurrentState),
		Dest: toDest(&attr.Path), PortNum: attr.Port, PkeyIndex: attr.PKeyIndex, PathMTU: uint8(attr.MTU), Timeout: attr.Timeout,
		AltDest: toDest(&attr.AltPath), AltPortNum: attr.AltPath.Port, AltPkeyIndex: attr.AltPKeyIndex, AltTimeout: attr.AltTimeout,
		PathMigState: uint8(attr.Migration), Qkey: attr.QKey, QPAccessFlags: uint32(attr.Access),
		RQPSN: attr.RecvPSN, SQPSN: attr.SendPSN, DestQPNum: attr.RemoteQPN,
		MaxRdAtomic: attr.InitiatorDepth, MaxDestRdAtomic: attr.ResponderResources,
		MinRNRTimer: attr.RNRTimer, RetryCnt: attr.Retries, RNRRetry: attr.RNRRetries,
	}
	if attr.NotifyDrain {
		cmd.EnSQDAsyncNotify = 1
	}
	if err := qp.Context.command(abi.CmdModifyQP, Bytes(&cmd), nil, u); err != nil {
		return core.ModifyError(err, attr, mask)
	}
	return nil
}

// Query asks the kernel for the QP's state and attributes.
func (qp *QP) Query() (driver.QPAttr, error) {
	var r abi.QueryQPResp
	if err := qp.Context.command(abi.CmdQueryQP, Bytes(&abi.QueryQP{QPHandle: qp.Handle, AttrMask: uint32(core.AllAttrs)}), Bytes(&r), UData{}); err != nil {
		return driver.QPAttr{}, err
	}
	return qp.tracker.Complete(driver.QPAttr{
		State: driver.QPState(r.QPState), CurrentState: driver.QPState(r.QPState), Draining: r.SQDraining != 0, Cap: qp.Cap,
		Path: fromDest(&r.Dest), Port: r.PortNum, PKeyIndex: r.PkeyIndex, MTU: driver.MTU(r.PathMTU), Timeout: r.Timeout,
		AltPath: fromDest(&r.AltDest), AltPKeyIndex: r.AltPkeyIndex, AltTimeout: r.AltTimeout,
		Migration: driver.MigrationState(r.PathMigState), QKey: r.Qkey, Access: driver.Access(r.QPAccessFlags),
		RecvPSN: r.RQPSN, SendPSN: r.SQPSN, RemoteQPN: r.DestQPNum,
		InitiatorDepth: r.MaxRdAtomic, ResponderResources: r.MaxDestRdAtomic,
		RNRTimer: r.MinRNRTimer, Retries: r.RetryCnt, RNRRetries: r.RNRRetry,
	}), nil
}
