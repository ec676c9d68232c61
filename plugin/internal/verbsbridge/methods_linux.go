package verbsbridge

import (
	"github.com/verbena/verbena/plugin/bridge"
	"github.com/verbena/verbena/plugin/internal/object"
	"github.com/verbena/verbena/verbs/driver"
	xrc "github.com/verbena/verbena/xrc/driver"
)

func init() {
	bridge.Register(driver.Def, verbsProxy, verbsStub)
	bridge.Register(xrc.Def, xrcProxy, xrcStub)
}

// The kinds of handle.
const (
	kindContext = "verbs.Context"
	kindPD      = "verbs.PD"
	kindMR      = "verbs.MR"
	kindMW      = "verbs.MW"
	kindCQ      = "verbs.CQ"
	kindQP      = "verbs.QP"
	kindSRQ     = "verbs.SRQ"
	kindAH      = "verbs.AH"
	kindDomain  = "xrc.Domain"
)

type (
	handle = bridge.Handle
	none   = bridge.None
)

const (
	// attach carries the request ring and the bell.
	attach      bridge.Method[none, none]   = "Attach"
	openContext bridge.Method[none, handle] = "OpenContext"
)

var (
	queryDevice   = object.Method[none, driver.DeviceAttr]{Kind: kindContext, Name: "QueryDevice"}
	queryPort     = object.Method[uint8, driver.PortAttr]{Kind: kindContext, Name: "QueryPort"}
	queryGIDs     = object.Method[uint8, []driver.GIDEntry]{Kind: kindContext, Name: "QueryGIDs"}
	queryPKey     = object.Method[pkeyArg, uint16]{Kind: kindContext, Name: "QueryPKey"}
	queryCounters = object.Method[uint8, driver.Counters]{Kind: kindContext, Name: "QueryCounters"}
	nextEvent     = object.Method[none, driver.Event]{Kind: kindContext, Name: "NextEvent"}
	allocPD       = object.Method[none, handle]{Kind: kindContext, Name: "AllocPD"}
	// createCQ carries the completion ring, and registerMR the memory.
	createCQ   = object.Method[driver.CQConfig, madeCQ]{Kind: kindContext, Name: "CreateCQ"}
	registerMR = object.Method[regionArg, madeKeys]{Kind: kindPD, Name: "RegisterMR"}
	allocMW    = object.Method[driver.MWType, madeKeys]{Kind: kindPD, Name: "AllocMW"}
	createSRQ  = object.Method[driver.SRQConfig, madeSRQ]{Kind: kindPD, Name: "CreateSRQ"}
	createQP   = object.Method[qpArg, madeQP]{Kind: kindPD, Name: "CreateQP"}
	createAH   = object.Method[driver.AHAttr, handle]{Kind: kindPD, Name: "CreateAH"}
	resizeCQ   = object.Method[int, int]{Kind: kindCQ, Name: "ResizeCQ"}
	// modifySRQ returns the depth that was granted, if one was asked for.
	modifySRQ       = object.Method[srqChange, int]{Kind: kindSRQ, Name: "ModifySRQ"}
	querySRQ        = object.Method[none, driver.SRQAttr]{Kind: kindSRQ, Name: "QuerySRQ"}
	modifyQP        = object.Method[qpChange, none]{Kind: kindQP, Name: "ModifyQP"}
	queryQP         = object.Method[none, driver.QPAttr]{Kind: kindQP, Name: "QueryQP"}
	queryFailure    = object.Method[none, driver.Failure]{Kind: kindQP, Name: "QueryFailure"}
	drainQP         = object.Method[none, none]{Kind: kindQP, Name: "DrainQP"}
	attachMulticast = object.Method[groupArg, none]{Kind: kindQP, Name: "AttachMulticast"}
	detachMulticast = object.Method[groupArg, none]{Kind: kindQP, Name: "DetachMulticast"}

	closeContext = object.Destructor{Kind: kindContext, Name: "CloseContext"}
	deallocPD    = object.Destructor{Kind: kindPD, Name: "DeallocPD"}
	deregisterMR = object.Destructor{Kind: kindMR, Name: "DeregisterMR"}
	deallocMW    = object.Destructor{Kind: kindMW, Name: "DeallocMW"}
	destroyCQ    = object.Destructor{Kind: kindCQ, Name: "DestroyCQ"}
	destroySRQ   = object.Destructor{Kind: kindSRQ, Name: "DestroySRQ"}
	destroyQP    = object.Destructor{Kind: kindQP, Name: "DestroyQP"}
	destroyAH    = object.Destructor{Kind: kindAH, Name: "DestroyAH"}
)

type pkeyArg struct {
	Port  uint8
	Index int
}

type regionArg struct {
	Kind                 driver.MemoryKind
	Length, IOVA, Offset uint64
	Access               driver.Access
}

type qpArg struct {
	Type                driver.QPType
	SendCQ, RecvCQ, SRQ handle
	Cap                 driver.QPCap
	Cookie              uint64
	Num                 uint32 // of the XRC receive QP to open
}

type qpChange struct {
	Attr driver.QPAttr
	Mask driver.AttrMask
}

type srqChange struct {
	Attr driver.SRQAttr
	Mask driver.SRQAttrMask
}

type groupArg struct {
	Group driver.GID
	LID   uint16
}

type madeKeys struct {
	Handle     handle
	LKey, RKey uint32
}

type madeCQ struct {
	Handle handle
	Depth  int
}

type madeSRQ struct {
	Handle        handle
	Depth, MaxSGE int
	Num           uint32 // in XRC
}

type madeQP struct {
	Handle handle
	Num    uint32
	Cap    driver.QPCap
}

func (c qpChange) resets() bool {
	return c.Mask&driver.AttrState != 0 && c.Attr.State == driver.StateReset
}
