package verbscases_test

import (
	"context"
	"errors"
	"slices"
	"sync"

	"github.com/google/uuid"

	"github.com/verbena/verbena/iface"
	"github.com/verbena/verbena/verbs/driver"
	xrcdriver "github.com/verbena/verbena/xrc/driver"
)

type provider = iface.Provider

// careless answers queries after changing them.
type careless struct {
	provider
	change func(*uuid.UUID, *iface.Version)
}

func (c careless) QueryInterface(guid uuid.UUID, want iface.Version) (iface.Interface, error) {
	c.change(&guid, &want)
	return c.provider.QueryInterface(guid, want)
}

func onQuery(change func(*uuid.UUID, *iface.Version)) breakage {
	return func(p provider) provider { return &careless{p, change} }
}

// onePD gives every caller of a context the same PD.
var onePD = inTable(func(t *driver.Table) {
	alloc, dealloc := t.AllocPD, t.DeallocPD
	pds, users := map[driver.Handle]driver.Handle{}, map[driver.Handle]int{}
	t.AllocPD = func(hca driver.Handle) (_ driver.Handle, err error) {
		if pds[hca] == nil {
			pds[hca], err = alloc(hca)
		}
		users[pds[hca]]++
		return pds[hca], err
	}
	t.DeallocPD = func(pd driver.Handle) error {
		if users[pd]--; users[pd] > 0 {
			return nil
		}
		return dealloc(pd)
	}
})

// lazily puts off a destroying call until the next of a PD.
func lazily(call func(*driver.Table) *func(driver.Handle) error) breakage {
	return inTable(func(t *driver.Table) {
		destroy, dealloc := *call(t), t.DeallocPD
		var late []driver.Handle
		*call(t) = func(h driver.Handle) error { late = append(late, h); return nil }
		t.DeallocPD = func(pd driver.Handle) (err error) {
			for _, h := range late {
				err = errors.Join(err, destroy(h))
			}
			late = nil
			return errors.Join(err, dealloc(pd))
		}
	})
}

func onSRQ(change func(*driver.SRQAttr)) breakage {
	return inTable(func(t *driver.Table) {
		below := t.ModifySRQ
		t.ModifySRQ = func(srq driver.Handle, attr driver.SRQAttr, mask driver.SRQAttrMask) error {
			change(&attr)
			return below(srq, attr, mask)
		}
	})
}

// drainsAloudAndLate always asks for the drained event, and holds events back
// until a request has been posted.
func drainsAloudAndLate(p iface.Provider) iface.Provider {
	posted := make(chan struct{})
	post := sync.OnceFunc(func() { close(posted) })
	return together(onSend(func(*driver.SendWR) { post() }), inTable(func(t *driver.Table) {
		modify, next := t.ModifyQP, t.NextEvent
		t.ModifyQP = func(qp driver.Handle, attr driver.QPAttr, mask driver.AttrMask) error {
			if attr.State == driver.StateSQD {
				attr.NotifyDrain, mask = true, mask|driver.AttrNotifyDrain
			}
			return modify(qp, attr, mask)
		}
		t.NextEvent = func(ctx context.Context, hca driver.Handle) (driver.Event, error) {
			select {
			case <-posted:
				return next(ctx, hca)
			default:
				<-ctx.Done()
				return driver.Event{}, ctx.Err()
			}
		}
	}))(p)
}

// controlFaults are those of the calls of the tables.
var controlFaults = []fault{
	{"ignores the minor version", "iface/newer-minor", "got success", onQuery(func(_ *uuid.UUID, v *iface.Version) { *v &^= 0xff })},
	{"answers any GUID with verbs", "iface/unknown-guid", "got success", onQuery(func(guid *uuid.UUID, _ *iface.Version) { *guid = driver.Def.GUID() })},
	{"lacks a required call", "iface/verbs", "lacks QueryQP", inTable(func(t *driver.Table) { t.QueryQP = nil })},
	{"advertises SRQs without a call", "device/srq-calls", "QuerySRQ", inTable(func(t *driver.Table) { t.QuerySRQ = nil })},
	{"lists atomics that it denies", "device/atomics", "CompareSwap", onDevice(func(d *driver.DeviceAttr) { d.Atomics = driver.AtomicNone })},
	{"understates its QPs", "limit/count/qp", "expected a refusal", onDevice(func(d *driver.DeviceAttr) { d.MaxQP = 20 })},
	{"overstates its SGEs", "limit/send-sge/at", "expected success", onDevice(func(d *driver.DeviceAttr) { d.MaxSGE++ })},
	{"clamps the depth of a CQ", "limit/cq-depth/beyond", "got success", inTable(func(t *driver.Table) {
		before(&t.CreateCQ, func(c *driver.CQConfig) { c.Depth = min(c.Depth, 1024) })
	})},
	{"ignores the port number", "port/attributes/bad-port", "got success", inTable(func(t *driver.Table) { before(&t.QueryPort, func(port *uint8) { *port = 1 }) })},
	{"lists holes in the GID table", "port/gids/no-holes", "no zero GID", inTable(func(t *driver.Table) {
		below := t.QueryGIDs
		t.QueryGIDs = func(hca driver.Handle, port uint8) ([]driver.GIDEntry, error) {
			gids, err := below(hca, port)
			return append(slices.Clone(gids), driver.GIDEntry{Index: len(gids)}), err
		}
	})},
	{"has one PD for all", "pd/distinct", "twice", onePD},
	{"does not isolate PDs", "access/remote/rc/read/other-pd", "expected RemoteAccess, got Success", onePD},
	{"grants every right", "access/remote/rc/write/no-right", "expected RemoteAccess, got Success", onRegister(func(c *driver.MRConfig) { c.Access |= driver.LocalWrite | driver.RemoteAccess })},
	{"registers a byte too many", "access/remote/rc/write/past-end", "expected RemoteAccess, got Success", onRegister(func(c *driver.MRConfig) { c.Length++ })},
	{"registers a byte too few", "mr/whole/write", "expected Success", onRegister(func(c *driver.MRConfig) { c.Length = max(c.Length-1, 1) })},
	{"adds LocalWrite unasked", "mr/rights/remote-write-alone", "got success", onRegister(func(c *driver.MRConfig) { c.Access |= driver.LocalWrite })},
	{"ignores the IOVA", "mr/iova", "got RemoteAccess", onRegister(func(c *driver.MRConfig) { c.IOVA = uint64(uintptr(c.Addr)) })},
	{"deregisters late", "mr/stale-key", "expected RemoteAccess, got Success", lazily(func(t *driver.Table) *func(driver.Handle) error { return &t.DeregisterMR })},
	{"frees windows late", "mw/type1/freed", "expected RemoteAccess, got Success", lazily(func(t *driver.Table) *func(driver.Handle) error { return &t.DeallocMW })},
	{"makes every window of type 1", "mw/type2/other-qp", "expected RemoteAccess, got Success", inTable(func(t *driver.Table) {
		before(&t.AllocMW, func(kind *driver.MWType) { *kind = driver.MWType1 })
	})},
	{"ignores the GID index of a path", "ah/bad-gid-index", "got success", inTable(func(t *driver.Table) { before(&t.CreateAH, func(a *driver.AHAttr) { a.GIDIndex = 0 }) })},
	{"overstates the depth of a CQ", "cq/holds-its-depth", "expected", inCQ(func(cq *driver.CQ) { cq.Depth += 4 })},
	{"only pretends to resize", "cq/resize/grow", "expected", inTable(func(t *driver.Table) {
		t.ResizeCQ = func(_ driver.Handle, depth int) (int, error) { return depth, nil }
	})},
	{"grants less than was asked", "qp/rc/sizes", "SendDepth", inTable(func(t *driver.Table) {
		before(&t.CreateQP, func(c *driver.QPConfig) { c.Cap.SendDepth = min(c.Cap.SendDepth, 8) })
	})},

	{"fills in a missing attribute", "state/rc/init-to-rtr/without-rnr-timer", "got success", onModify(func(a *driver.QPAttr, mask *driver.AttrMask) {
		if a.State == driver.StateRTR {
			*mask |= driver.AttrRNRTimer
		}
	})},
	{"drops an attribute that does not belong", "state/rc/rts-to-rts/forbidden", "QKey", onModify(func(_ *driver.QPAttr, mask *driver.AttrMask) { *mask &^= driver.AttrQKey })},
	{"reads the state without its bit", "state/without-state", "ModifyQP", onModify(func(_ *driver.QPAttr, mask *driver.AttrMask) { *mask |= driver.AttrState })},
	{"cuts a PSN to 24 bits", "state/range/send-psn", "got success", onAttr(func(a *driver.QPAttr) { a.SendPSN &= 1<<24 - 1 })},
	{"gives a QP every right", "access/remote/rc/read/qp-has-no-right", "got Success", onAttr(func(a *driver.QPAttr) { a.Access = driver.RemoteAccess })},
	{"forgets the timeout", "state/query/timeout", "Timeout", inTable(func(t *driver.Table) { after(&t.QueryQP, func(a *driver.QPAttr) { a.Timeout = 0 }) })},
	{"takes seven RNR retries for seven", "retry/rnr/for-ever", "RNRRetryExceeded", onAttr(func(a *driver.QPAttr) { a.RNRRetries = min(a.RNRRetries, 6) })},
	{"takes RNR timer 0 for the shortest", "retry/rnr/timer-zero", "the time until", onAttr(func(a *driver.QPAttr) { a.RNRTimer = max(a.RNRTimer, 1) })},
	{"takes timeout 0 for the shortest", "retry/timeout/never", "RetryExceeded", onAttr(func(a *driver.QPAttr) { a.Timeout = max(a.Timeout, 1) })},
	{"never times out", "retry/timeout/write", "expected A: a completion", onAttr(func(a *driver.QPAttr) { a.Timeout = 0 })},
	{"goes on sending in SQD", "sqd/rc/holds-requests", "the next completion", onAttr(func(a *driver.QPAttr) {
		if a.State == driver.StateSQD {
			a.State = driver.StateRTS
		}
	})},
	{"reports SQE as ERR", "flush/sqe/ud/recovers", "expected SQE, got ERR", inTable(func(t *driver.Table) {
		after(&t.QueryQP, func(a *driver.QPAttr) {
			if a.State == driver.StateSQE {
				a.State = driver.StateError
			}
		})
	})},
	{"forgets why a QP failed", "flush/cause/first", "the cause", inTable(func(t *driver.Table) {
		after(&t.QueryFailure, func(f *driver.Failure) { f.Status = driver.StatusFlushed })
	})},

	{"loses the access error event", "event/access-error/write", "QPAccessError", loses(driver.EventQPAccessError)},
	{"loses the overrun event", "cq/overrun/event", "CQError", loses(driver.EventCQError)},
	{"loses the drained event", "sqd/rc/event", "SQDrained", loses(driver.EventSQDrained)},
	{"raises the drained event unasked, and late", "sqd/no-event-unasked", "got SQDrained", drainsAloudAndLate},
	{"loses the last-WQE event", "srq/rc/last-wqe", "LastWQE", loses(driver.EventLastWQE)},
	{"keeps 32 bits of a cookie", "event/many", "LastWQE", onEvent(func(e *driver.Event) bool { e.Cookie &= 1<<32 - 1; return true })},
	{"hides why a wait for events ended", "event/cancel", "context canceled", inTable(func(t *driver.Table) {
		t.NextEvent = func(ctx context.Context, _ driver.Handle) (driver.Event, error) {
			<-ctx.Done()
			return driver.Event{}, errors.New("interrupted")
		}
	})},
	{"raises the limit event early", "srq/limit/rc", "expected none, got SRQLimit", onSRQ(func(a *driver.SRQAttr) { a.Limit++ })},
	{"raises the limit event late", "srq/limit/xrc", "expected [SRQLimit]", onSRQ(func(a *driver.SRQAttr) { a.Limit-- })},

	{"does not attach", "multicast/send", "expected a completion", inTable(func(t *driver.Table) {
		t.AttachMulticast = func(driver.Handle, driver.GID, uint16) error { return nil }
		t.DetachMulticast = t.AttachMulticast
	})},
	{"joins another group", "multicast/between-ports", "a datagram at the member", inTable(func(t *driver.Table) {
		elsewhere := func(below func(driver.Handle, driver.GID, uint16) error) func(driver.Handle, driver.GID, uint16) error {
			return func(qp driver.Handle, group driver.GID, lid uint16) error {
				group[15] ^= 0x80
				return below(qp, group, lid)
			}
		}
		t.AttachMulticast, t.DetachMulticast = elsewhere(t.AttachMulticast), elsewhere(t.DetachMulticast)
	})},
	{"detaches late", "multicast/detached", "the memory", inTable(func(t *driver.Table) {
		detach, destroy := t.DetachMulticast, t.DestroyQP
		late := map[driver.Handle]driver.GID{}
		t.DetachMulticast = func(qp driver.Handle, group driver.GID, _ uint16) error { late[qp] = group; return nil }
		t.DestroyQP = func(qp driver.Handle) error {
			_ = detach(qp, late[qp], 0) // most QPs are in no group
			return destroy(qp)
		}
	})},
	{"ignores Exclusive", "xrc/domain/exclusive", "got success", inXRC(func(t *xrcdriver.Table) {
		before(&t.OpenDomain, func(c *xrcdriver.DomainConfig) { c.Exclusive = false })
	})},
	{"ignores the file of a domain", "xrc/domain/shared", "OpenRecvQP", inXRC(func(t *xrcdriver.Table) { before(&t.OpenDomain, func(c *xrcdriver.DomainConfig) { c.Path = "" }) })},
}
