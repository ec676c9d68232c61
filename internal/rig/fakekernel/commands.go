//go:build linux && (amd64 || arm64)

package fakekernel

import "github.com/verbena/verbena/internal/kernel/uverbs/abi"

// none is the response of a command that has none.
type none struct{}

var commands = map[abi.Cmd]handler{
	abi.CmdGetContext:    command(nil, getContext),
	abi.CmdQueryDevice:   legacy[abi.QueryDevice, abi.QueryDeviceResp](padded(nil, queryDevice)),
	abi.CmdExQueryDevice: sized(size[abi.ExQueryDevice](), size[abi.QueryDeviceResp]()+8, padded(checkQueryDevice, queryDevice)),
	abi.CmdQueryPort:     command(func(c *Command, r *abi.QueryPort) { c.requirePort(r.PortNum) }, queryPort),

	abi.CmdAllocPD:   command(func(c *Command, _ *abi.AllocPD) { c.create(&Object{Kind: PD}) }, allocPD),
	abi.CmdDeallocPD: command(about(PD, func(r *abi.DeallocPD) uint32 { return r.PDHandle }), destroy),
	abi.CmdRegMR:     command(checkRegMR, regMR),
	abi.CmdReregMR:   command(checkReregMR, reregMR),
	abi.CmdDeregMR:   command(about(MR, func(r *abi.DeregMR) uint32 { return r.MRHandle }), destroy),
	abi.CmdAllocMW:   command(checkAllocMW, allocMW),
	abi.CmdDeallocMW: command(about(MW, func(r *abi.DeallocMW) uint32 { return r.MWHandle }), destroy),
	abi.CmdCreateAH:  command(checkCreateAH, createAH),
	abi.CmdDestroyAH: command(about(AH, func(r *abi.DestroyAH) uint32 { return r.AHHandle }), destroy),
	abi.CmdOpenXRCD:  command(func(c *Command, _ *abi.OpenXRCD) { c.create(&Object{Kind: XRCD}) }, openXRCD),
	abi.CmdCloseXRCD: command(about(XRCD, func(r *abi.CloseXRCD) uint32 { return r.XRCDHandle }), destroy),

	abi.CmdCreateCompChannel: command(nil, createCompChannel),
	abi.CmdCreateCQ:          legacy[abi.CreateCQ, abi.CreateCQResp](padded(checkCreateCQ, createCQ)),
	abi.CmdExCreateCQ:        command(checkCreateCQ, createCQ),
	abi.CmdResizeCQ:          command(about(CQ, func(r *abi.ResizeCQ) uint32 { return r.CQHandle }), resizeCQ),
	abi.CmdReqNotifyCQ:       command(about(CQ, func(r *abi.ReqNotifyCQ) uint32 { return r.CQHandle }), reqNotifyCQ),
	abi.CmdDestroyCQ:         command(about(CQ, func(r *abi.DestroyCQ) uint32 { return r.CQHandle }), destroyCQ),

	abi.CmdCreateSRQ:  sized(size[abi.CreateSRQ](), size[abi.CreateSRQResp](), createBasicSRQ),
	abi.CmdCreateXSRQ: command(checkCreateSRQ, createSRQ),
	abi.CmdModifySRQ:  command(about(SRQ, func(r *abi.ModifySRQ) uint32 { return r.SRQHandle }), modifySRQ),
	abi.CmdQuerySRQ:   command(about(SRQ, func(r *abi.QuerySRQ) uint32 { return r.SRQHandle }), querySRQ),
	abi.CmdDestroySRQ: command(about(SRQ, func(r *abi.DestroySRQ) uint32 { return r.SRQHandle }), destroySRQ),

	abi.CmdCreateQP:    legacy[abi.CreateQP, abi.CreateQPResp](padded(checkCreateQP, createQP)),
	abi.CmdExCreateQP:  sized(size[abi.CreateQP]()-4, size[abi.ExCreateQPResp](), padded(checkCreateQP, createQP)),
	abi.CmdOpenQP:      command(checkOpenQP, openQP),
	abi.CmdModifyQP:    sized(size[abi.ModifyQP](), 0, padded(checkModifyQP, modifyQP)),
	abi.CmdExModifyQP:  sized(size[abi.ModifyQP](), size[abi.ExModifyQPResp](), padded(checkModifyQP, modifyQP)),
	abi.CmdQueryQP:     command(about(QP, func(r *abi.QueryQP) uint32 { return r.QPHandle }), queryQP),
	abi.CmdDestroyQP:   command(about(QP, func(r *abi.DestroyQP) uint32 { return r.QPHandle }), destroyQP),
	abi.CmdAttachMcast: command(about(QP, func(r *abi.AttachMcast) uint32 { return r.QPHandle }), attachMcast),
	abi.CmdDetachMcast: command(about(QP, func(r *abi.DetachMcast) uint32 { return r.QPHandle }), detachMcast),
}

// about is the check of a command that only names one object.
func about[Req any](kind Kind, handle func(*Req) uint32) func(*Command, *Req) {
	return func(c *Command, req *Req) { c.Object = c.lookup(kind, handle(req)) }
}

func destroy[Req any](c *Command, _ *Req, _ *none) error { return c.Object.destroy() }
