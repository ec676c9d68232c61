//go:build ctools && linux

package pvrdma_test

import (
	"bufio"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/verbena/verbena/iface"
	"github.com/verbena/verbena/verbs/driver"
)

// replayer does through our driver's table what testdata/replay.c does through libibverbs.
type replayer struct {
	t      *testing.T
	script io.Reader
	*driver.Table
	pd    driver.Handle
	cq    driver.CQ
	srq   driver.SRQ
	own   driver.GID
	qps   []driver.QP
	kinds []driver.QPType
	ahs   []driver.Handle
}

func (r *replayer) next() (n uint64) {
	must(fmt.Fscan(r.script, &n))(r.t)
	return n
}

func (r *replayer) int() int     { return int(r.next()) }
func (r *replayer) word() uint32 { return uint32(r.next()) }

func replay(t *testing.T, script io.Reader) {
	ref := must(iface.Query(openDevice(t), driver.Def, iface.V(1, 0)))(t)
	defer ref.Release()
	r := &replayer{t: t, script: bufio.NewReader(script), Table: ref.Table}
	hca := must(r.OpenContext())(t)
	r.own = must(r.QueryGIDs(hca, 1))(t)[0].GID
	must(r.AllocPD(hca))(t)
	r.pd = must(r.AllocPD(hca))(t)
	r.cq = must(r.CreateCQ(hca, driver.CQConfig{Depth: r.int()}))(t)
	if config := (driver.SRQConfig{Depth: r.int(), MaxSGE: r.int()}); config.Depth > 0 {
		r.srq = must(r.CreateSRQ(r.pd, config))(t)
	}
	for step := r.next(); step != stepEnd; step = r.next() {
		switch step {
		case stepNewQP:
			r.newQP()
		case stepNewAH:
			path := driver.AHAttr{Port: 1, GID: driver.GID{0xfe, 0x80}}
			binary.BigEndian.PutUint64(path.GID[8:], r.next())
			path.TrafficClass, path.FlowLabel, path.HopLimit, path.PathBits = uint8(r.next()), r.word(), uint8(r.next()), uint8(r.next())
			r.ahs = append(r.ahs, must(r.CreateAH(r.pd, path))(t))
		case stepSend:
			qp := r.qps[r.next()]
			report(qp.PostSend(r.sends()))
		case stepRecv:
			qp := r.qps[r.next()]
			report(qp.PostRecv(r.recvs()))
		case stepSharedRecv:
			report(r.srq.PostRecv(r.recvs()))
		case stepArm:
			require.NoError(t, r.cq.Arm(r.next() != 0))
		case stepPoll:
			var wcs [1]driver.WC
			for _, wc := range wcs[:must(r.cq.Poll(wcs[:]))(t)] {
				fmt.Printf("= WC %d %d %d %d %d %d %d %d %d %d %d %d\n", wc.ID, wc.QPN, wc.Status, wc.Op, wc.Flags, wc.Len,
					wc.Imm, wc.SrcQPN, wc.SrcLID, wc.PKeyIndex, wc.ServiceLevel, wc.PathBits)
			}
		case stepReset:
			i := r.int()
			require.NoError(t, r.ModifyQP(r.qps[i].Handle, driver.QPAttr{State: driver.StateReset}, driver.AttrState))
			r.bringUp(i)
		}
	}
	require.NoError(t, r.CloseContext(hca))
}

func report(n int, err error) {
	fmt.Printf("= posted %d, full %d\n", n, map[bool]int{true: 1}[errors.Is(err, driver.ErrQueueFull)])
}

func (r *replayer) newQP() {
	config := driver.QPConfig{Type: driver.QPType(r.next()), SendCQ: r.cq.Handle, RecvCQ: r.cq.Handle}
	if r.next() != 0 {
		config.SRQ = r.srq.Handle
	}
	config.Cap = driver.QPCap{SendDepth: r.int(), SendSGE: r.int(), RecvDepth: r.int(), RecvSGE: r.int()}
	qp := must(r.CreateQP(r.pd, config))(r.t)
	fmt.Printf("= QP %d: %d %d %d %d\n", qp.Num, qp.Cap.SendDepth, qp.Cap.SendSGE, qp.Cap.RecvDepth, qp.Cap.RecvSGE)
	r.qps, r.kinds = append(r.qps, qp), append(r.kinds, config.Type)
	r.bringUp(len(r.qps) - 1)
}

func (r *replayer) bringUp(i int) {
	transport := must(r.kinds[i].Transport())(r.t)
	attr := driver.QPAttr{Port: 1, MTU: driver.MTU256, RemoteQPN: r.qps[i].Num, Path: driver.AHAttr{Port: 1, GID: r.own, HopLimit: 1}}
	for attr.State = driver.StateInit; attr.State <= driver.StateRTS; attr.State++ {
		required, _, _ := transport.Transition(attr.State-1, attr.State)
		require.NoError(r.t, r.ModifyQP(r.qps[i].Handle, attr, driver.AttrState|required))
	}
}

func (r *replayer) sgl() []driver.SGE {
	sgl := make([]driver.SGE, r.next())
	for i := range sgl {
		sgl[i] = driver.SGE{Addr: r.next(), Length: r.word(), LKey: r.word()}
	}
	return sgl
}

func (r *replayer) sends() []driver.SendWR {
	wrs := make([]driver.SendWR, r.next())
	for i := range wrs {
		wrs[i] = driver.SendWR{
			ID: r.next(), Op: driver.Opcode(r.next()), Flags: driver.SendFlags(r.next()), Imm: r.word(),
			RemoteAddr: r.next(), RKey: r.word(), Compare: r.next(), Operand: r.next(),
			AH: r.ahs[r.next()], RemoteQPN: r.word(), QKey: r.word(), SGL: r.sgl(),
		}
	}
	return wrs
}

func (r *replayer) recvs() []driver.RecvWR {
	wrs := make([]driver.RecvWR, r.next())
	for i := range wrs {
		wrs[i] = driver.RecvWR{ID: r.next(), SGL: r.sgl()}
	}
	return wrs
}
