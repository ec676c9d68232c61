package verbsbridge

import (
	"github.com/verbena/verbena/plugin/bridge"
	"github.com/verbena/verbena/plugin/internal/derive"
	"github.com/verbena/verbena/plugin/internal/object"
	"github.com/verbena/verbena/verbs/driver"
	xrc "github.com/verbena/verbena/xrc/driver"
)

func init() {
	bridge.Register(driver.Def, verbsProxy, verbsStub)
	bridge.Register(xrc.Def, xrcProxy, xrcStub)
}

// The kinds of handle, as package derive names them.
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

// verbsRules are about the calls of version 1.0. A new control call needs no entry.
var verbsRules = derive.Rules{
	ByHand: []string{"Progress", "RegisterMR", "ReregisterMR", "RedirectMR", "CreateCQ", "CreateSRQ", "ModifySRQ", "CreateQP"},
	Takes: map[string][]string{
		kindContext: {"CloseContext", "QueryDevice", "QueryPort", "QueryGIDs", "QueryPKey", "QueryCounters", "NextEvent", "AllocPD"},
		kindPD:      {"DeallocPD", "AllocMW", "CreateAH"},
		kindMW:      {"DeallocMW"},
		kindAH:      {"DestroyAH"},
		kindSRQ:     {"QuerySRQ"},
		kindQP:      {"QueryQP", "QueryFailure", "DrainQP", "AttachMulticast", "DetachMulticast"},
	},
	Names: map[string][]string{
		"QueryPKey":       {"Port", "Index"},
		"ModifyQP":        {"Attr", "Mask"},
		"AttachMulticast": {"Group", "LID"},
		"DetachMulticast": {"Group", "LID"},
	},
}

var derivedVerbs = object.Derive(driver.Def, verbsRules)

// attach carries the request ring and the bell.
const attach bridge.Method[none, none] = "Attach"

// The calls that touch rings or shared memory.
var (
	// createCQ carries the completion ring, and registerMR the memory.
	createCQ   = object.On[driver.CQConfig, driver.CQ](kindContext, "CreateCQ")
	registerMR = object.On[driver.MRConfig, driver.MR](kindPD, "RegisterMR")
	createSRQ  = object.On[driver.SRQConfig, driver.SRQ](kindPD, "CreateSRQ")
	createQP   = object.On[qpArg, driver.QP](kindPD, "CreateQP")
	// modifySRQ returns the depth that was granted, if one was asked for.
	modifySRQ = object.On[srqChange, int](kindSRQ, "ModifySRQ")

	// These have derived proxies.
	resizeCQ = object.On[int, int](kindCQ, "ResizeCQ")
	modifyQP = object.On[qpChange, none](kindQP, "ModifyQP")
)

type qpArg struct {
	driver.QPConfig
	Num uint32 // of the XRC receive QP to open
}

type qpChange struct {
	Attr driver.QPAttr
	Mask driver.AttrMask
}

type srqChange struct {
	Attr driver.SRQAttr
	Mask driver.SRQAttrMask
}

func (c qpChange) resets() bool {
	return c.Mask&driver.AttrState != 0 && c.Attr.State == driver.StateReset
}
