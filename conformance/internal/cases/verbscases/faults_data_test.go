package verbscases_test

import (
	"context"
	"fmt"
	"math/bits"
	"slices"

	"github.com/verbena/verbena/verbs/driver"
)

func clears(flag driver.SendFlags) breakage {
	return onSend(func(wr *driver.SendWR) { wr.Flags &^= flag })
}
func sets(flag driver.SendFlags) breakage {
	return onSend(func(wr *driver.SendWR) { wr.Flags |= flag })
}

var escapes []driver.WC

// dataFaults are those of posting, polling and waiting.
var dataFaults = []fault{
	{"drops the last byte of a write", "rc/write/sizes", "B: the memory", onSend(func(wr *driver.SendWR) { wr.SGL[0].Length-- })},
	{"pads a read to four bytes", "rc/read/sizes", "A: the memory", onSend(func(wr *driver.SendWR) { wr.SGL[0].Length = (wr.SGL[0].Length + 3) &^ 3 })},
	{"keeps 16 bits of a length", "rc/write/large", "B: the memory", onSend(func(wr *driver.SendWR) { wr.SGL[0].Length &= 0xffff })},
	{"aligns the remote address", "uc/write/unaligned", "B: the memory", onSend(func(wr *driver.SendWR) { wr.RemoteAddr &^= 3 })},
	{"gathers backwards", "uc/send/sgl", "B: the memory", onSend(func(wr *driver.SendWR) { slices.Reverse(wr.SGL) })},
	{"gathers four SGEs at most", "rc/send/longest-sgl", "the length of the completion", onSend(func(wr *driver.SendWR) { wr.SGL = wr.SGL[:min(4, len(wr.SGL))] })},
	{"scatters backwards", "rc/send/scatter", "B: the memory", onRecv(func(wr *driver.RecvWR) { slices.Reverse(wr.SGL) })},
	{"swaps the bytes of immediate data", "rc/send-imm/immediate", "the immediate data", onSend(func(wr *driver.SendWR) { wr.Imm = bits.ReverseBytes32(wr.Imm) })},
	{"takes immediate data of zero for none", "ud/send-imm/immediate", "the flags", onSend(func(wr *driver.SendWR) {
		if wr.Imm == 0 {
			wr.Op = driver.OpSend
		}
	})},
	{"cuts inline data short", "xrc/send/inline", "the length of the completion", onSend(func(wr *driver.SendWR) { wr.Inline = wr.Inline[:min(44, len(wr.Inline))] })},
	{"signals every request", "rc/write/unsignaled", "the next completion", sets(driver.FlagSignaled)},
	{"ignores the fence", "order/fence/rc/write-forwards-read", "B: the memory", clears(driver.FlagFence)},
	{"posts a list backwards", "order/completions", "the next completion", onList(slices.Reverse)},
	{"never solicits", "notify/rc/solicited/send", "expected a notification", clears(driver.FlagSolicited)},
	{"always solicits", "notify/ud/solicited/send", "expected no notification", sets(driver.FlagSolicited)},
	{"exchanges compare and swap", "atomic/rc/compare-swap/equal", "B: the memory", onSend(func(wr *driver.SendWR) { wr.Compare, wr.Operand = wr.Operand, wr.Compare })},
	{"adds 32 bits", "atomic/rc/fetch-add", "B: the memory", onSend(func(wr *driver.SendWR) { wr.Operand &= 1<<32 - 1 })},
	{"adds in network byte order", "atomic/fetch-add/carry", "B: the memory", onSend(func(wr *driver.SendWR) { wr.Operand = bits.ReverseBytes64(wr.Operand) })},
	{"writes a word in network byte order", "atomic/write/rc/stores", "B: the memory", onSend(func(wr *driver.SendWR) { wr.Operand = bits.ReverseBytes64(wr.Operand) })},
	{"aligns an atomic write", "atomic/write/xrc/misaligned", "expected RemoteInvalidRequest, got Success", onSend(func(wr *driver.SendWR) { wr.RemoteAddr &^= 7 })},
	{"counts a window's key by itself", "mw/type2/chosen-key", "expected Success, got RemoteAccess", onBind(func(b *driver.Bind) { b.RKey ^= 0xa6 })},
	{"gives a PCI address with no domain", "device/location", "PCIAddress", onDevice(func(d *driver.DeviceAttr) { d.PCIAddress = "3b:00.0" })},
	{"advertises paging that it lacks", "device/on-demand", "RegisterMR", onDevice(func(d *driver.DeviceAttr) { d.OnDemand.Supported = true })},
	{"aligns an atomic", "atomic/xrc/fetch-add/misaligned", "expected RemoteInvalidRequest, got Success", onSend(func(wr *driver.SendWR) { wr.RemoteAddr &^= 7 })},
	{"ignores the remote key", "access/remote/rc/write/unknown-key", "expected RemoteAccess, got Success", findingKeys(func(wr *driver.SendWR, at func(uint64) driver.MR) {
		wr.RKey = at(wr.RemoteAddr).RKey
	})},
	{"ignores the remote key on UC", "access/remote/uc/write/key-off-by-one", "B: the memory", findingKeys(func(wr *driver.SendWR, at func(uint64) driver.MR) {
		wr.RKey = at(wr.RemoteAddr).RKey
	})},
	{"ignores the local key", "access/local/rc/send/unknown-key", "expected LocalProtection, got Success", findingKeys(func(wr *driver.SendWR, at func(uint64) driver.MR) {
		wr.SGL[0].LKey = at(wr.SGL[0].Addr).LKey
	})},
	{"overfills a receive by a byte", "access/receive/rc/too-short", "expected RemoteInvalidRequest, got Success", onRecv(func(wr *driver.RecvWR) { wr.SGL[0].Length++ })},
	{"always sends the Q_Key of the QP", "ud/qkey/wrong", "the length of the completion", onSend(func(wr *driver.SendWR) { wr.QKey = 1 << 31 })},
	{"ignores the top bit of a Q_Key", "ud/qkey/of-qp", "expected B: a completion", onSend(func(wr *driver.SendWR) { wr.QKey &^= 1 << 31 })},
	{"sends a whole list to one SRQ", "xrc/pd-of-srq", "expected Success, got RemoteAccess", onList(func(wrs []driver.SendWR) {
		for i := range wrs {
			wrs[i].RemoteSRQ = wrs[0].RemoteSRQ
		}
	})},
	{"binds a byte too many", "mw/type1/write/past-end", "expected RemoteAccess, got Success", onBind(func(b *driver.Bind) { b.Length++ })},
	{"binds with every right", "mw/type2/read/no-right", "expected RemoteAccess, got Success", onBind(func(b *driver.Bind) { b.Access |= driver.RemoteAccess })},
	{"ignores ZeroBased", "mw/type2/zero-based", "expected Success, got RemoteAccess", onBind(func(b *driver.Bind) { b.Access &^= driver.ZeroBased })},
	{"sends without invalidating", "mw/type2/remote-invalidate", "the flags", onSend(func(wr *driver.SendWR) {
		if wr.Op == driver.OpSendInv {
			wr.Op = driver.OpSend
		}
	})},
	{"corrupts one size in many", "walk/traffic/rc", "the memory", onSend(func(wr *driver.SendWR) {
		if len(wr.SGL) > 1 && wr.SGL[0].Length%4 == 3 {
			wr.SGL[0].Addr++
		}
	})},
	{"keeps the caller's list of receives", "qp/copies/receive", "got RemoteInvalidRequest", keepsReceives},
	{"wraps the error of a full queue", "qp/rc/send-queue-full", "ErrQueueFull itself", inQP(func(qp *driver.QP) {
		below := qp.PostSend
		qp.PostSend = func(wrs []driver.SendWR) (int, error) {
			n, err := below(wrs)
			if err != nil {
				err = fmt.Errorf("post: %w", err)
			}
			return n, err
		}
	})},
	{"miscounts what a full queue accepted", "qp/ud/receive-queue-full", "the requests accepted", inQP(func(qp *driver.QP) {
		below := qp.PostRecv
		qp.PostRecv = func(wrs []driver.RecvWR) (int, error) {
			n, err := below(wrs)
			if err != nil {
				n = 0
			}
			return n, err
		}
	})},

	{"reorders completions", "cq/poll/all-ready", "the ID of a completion", onPoll(func(wcs []driver.WC) []driver.WC { slices.Reverse(wcs); return wcs })},
	{"returns one completion and loses the rest", "cq/poll/in-parts", "the number of completions", onPoll(func(wcs []driver.WC) []driver.WC { return wcs[:min(1, len(wcs))] })},
	{"loses a completion now and then", "concurrent/one-cq", "expected A: a completion", onPoll(func(wcs []driver.WC) []driver.WC {
		return slices.DeleteFunc(wcs, func(wc driver.WC) bool { return wc.ID%16 == 0 })
	})},
	{"loses flushed completions", "flush/rc/receives", "expected B: a completion", onPoll(func(wcs []driver.WC) []driver.WC {
		return slices.DeleteFunc(wcs, func(wc driver.WC) bool { return wc.Status == driver.StatusFlushed })
	})},
	{"allocates in Poll", "cq/poll/no-allocation", "the allocations", onPoll(func(wcs []driver.WC) []driver.WC { escapes = make([]driver.WC, 4); return append(wcs, escapes[:0]...) })},
	{"keeps 32 bits of an ID", "cq/poll/ids", "the next completion", onWC(func(wc *driver.WC) { wc.ID &= 1<<32 - 1 })},
	{"leaves a stale flag", "cq/poll/no-stale-fields", "the flags", onWC(func(wc *driver.WC) { wc.Flags |= driver.WCWithImm })},
	{"leaves the header out of a datagram's length", "ud/send/sizes", "the length of the completion", onWC(func(wc *driver.WC) { wc.Len -= driver.GRHLen })},
	{"does not report the source QP", "ud/source-qp", "the source QP", onWC(func(wc *driver.WC) { wc.SrcQPN = 0 })},
	{"does not report the route header", "ud/grh/flag", "the flag for the header", onWC(func(wc *driver.WC) { wc.Flags &^= driver.WCWithGRH })},
	{"takes a write with immediate data for a send", "srq/rc/write-imm", "B: the opcode", onWC(func(wc *driver.WC) { wc.Op &^= wc.Op >> 7 })},
	{"names no QP in a failed completion", "flush/rc/sends", "the QP number", onWC(func(wc *driver.WC) {
		if wc.Status != driver.StatusSuccess {
			wc.QPN = 0
		}
	})},
	{"reports a flush as a success", "flush/uc/send-in-error", "expected Flushed, got Success", reports(driver.StatusSuccess, driver.StatusFlushed)},
	{"confuses the two kinds of retry", "retry/rnr/rc/send/exceeded", "got RetryExceeded", reports(driver.StatusRetryExceeded, driver.StatusRNRRetryExceeded)},

	{"does not arm", "notify/requester/send", "expected a notification", inCQ(func(cq *driver.CQ) { cq.Arm = func(bool) error { return nil } })},
	{"arms for every completion", "notify/solicited/not-the-sender", "expected no notification", inCQ(func(cq *driver.CQ) {
		below := cq.Arm
		cq.Arm = func(bool) error { return below(false) }
	})},
	{"stays armed", "notify/one-shot", "expected no notification", inCQ(func(cq *driver.CQ) {
		below := cq.Wait
		cq.Wait = func(ctx context.Context) error {
			if err := below(ctx); err != nil {
				return err
			}
			return cq.Arm(false)
		}
	})},
	{"wakes for nothing", "notify/nothing-new", "expected no notification", inCQ(func(cq *driver.CQ) { cq.Wait = func(context.Context) error { return nil } })},
	{"hides a removal from Poll", "removal/hot-path", "Poll to fail", inCQ(func(cq *driver.CQ) {
		below := cq.Poll
		cq.Poll = func(wcs []driver.WC) (int, error) { n, _ := below(wcs); return n, nil }
	})},
}

// keepsReceives hands receives to the device only at the next poll.
func keepsReceives(p provider) provider {
	var late []func()
	return together(inQP(func(qp *driver.QP) {
		below := qp.PostRecv
		qp.PostRecv = func(wrs []driver.RecvWR) (int, error) {
			late = append(late, func() { _, _ = below(wrs) })
			return len(wrs), nil
		}
	}), onPoll(func(wcs []driver.WC) []driver.WC {
		for _, post := range late {
			post()
		}
		late = nil
		return wcs
	}))(p)
}
