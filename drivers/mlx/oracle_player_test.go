//go:build ctools && linux && (amd64 || arm64)

package mlx_test

import (
	"bufio"
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"os"
	"strconv"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/verbena/verbena/verbs/driver"
	xrc "github.com/verbena/verbena/xrc/driver"
)

const (
	oracleQPs    = 4
	oracleRegion = 1 << 20
	oracleIOVA   = 0x70000000
)

// player is our side of TestEqualsLibmlx5, as testdata/oracle.c is the other. A
// command is a name, the index of an object, and numbers:
//
//	cq I DEPTH
//	srq I DEPTH SGES              the second is an XRC SRQ on CQ 0
//	qp I TYPE SENDCQ RECVCQ SRQ?  and the five sizes; replaces QP I, and ends in RTS
//	reset I                       to RESET, and back to RTS
//	ah I ...
//	send I N REQUEST...
//	recv I N REQUEST...           the SRQs are numbered after the QPs
//	poll I N
//	arm I SOLICITED?
//	event I                       takes a notification, if there is one
//	resize I DEPTH N              and then polls
type player struct {
	*table
	words  *bufio.Scanner
	answer []byte

	mr      driver.MR
	windows [2]driver.MW
	domain  driver.Handle
	cqs     [2]driver.CQ
	srqs    [2]driver.SRQ
	qps     [oracleQPs]driver.QP
	types   [oracleQPs]driver.QPType
	ahs     [4]driver.Handle
}

func play(t *testing.T) {
	p := &player{table: openTable(t), words: bufio.NewScanner(os.Stdin)}
	p.words.Split(bufio.ScanWords)
	p.mr, _ = p.region(oracleRegion, oracleIOVA, driver.LocalWrite|driver.WindowBind)
	p.windows = [2]driver.MW{must(p.AllocMW(p.pd, driver.MWType1)), must(p.AllocMW(p.pd, driver.MWType2))}
	p.domain = must(p.xrc.OpenDomain(p.hca, xrc.DomainConfig{}))
	commands := map[string]func(int){
		"cq": p.createCQ, "srq": p.createSRQ, "qp": p.createQP, "reset": p.reset, "ah": p.createAH,
		"send": p.postSend, "recv": p.postRecv, "poll": p.poll, "arm": p.arm, "event": p.takeEvent, "resize": p.resize,
	}
	for p.words.Scan() {
		p.answer = []byte("ok")
		run := commands[p.words.Text()]
		run(p.int())
		fmt.Printf("%s\n", p.answer)
	}
}

func (p *player) in() uint64 {
	p.words.Scan()
	return must(strconv.ParseUint(p.words.Text(), 10, 64))
}

func (p *player) int() int       { return int(p.in()) }
func (p *player) uint32() uint32 { return uint32(p.in()) }
func (p *player) uint8() uint8   { return uint8(p.in()) }

func (p *player) out(numbers ...any) {
	for _, n := range numbers {
		p.answer = fmt.Appendf(p.answer, " %d", n)
	}
}

func (p *player) createCQ(i int) {
	p.cqs[i] = must(p.CreateCQ(p.hca, driver.CQConfig{Depth: p.int()}))
	p.out(p.cqs[i].Depth)
}

func (p *player) createSRQ(i int) {
	if config := (driver.SRQConfig{Depth: p.int(), MaxSGE: p.int()}); i == 1 {
		p.srqs[i] = must(p.xrc.CreateSRQ(p.domain, p.pd, p.cqs[0].Handle, config)).SRQ
	} else {
		p.srqs[i] = must(p.CreateSRQ(p.pd, config))
	}
	p.out(p.srqs[i].Depth, p.srqs[i].MaxSGE)
}

func (p *player) createQP(i int) {
	if p.qps[i].Handle != nil {
		require.NoError(p.t, p.DestroyQP(p.qps[i].Handle))
	}
	config := driver.QPConfig{Type: driver.QPType(p.in()), SendCQ: p.cqs[p.in()].Handle, RecvCQ: p.cqs[p.in()].Handle}
	if p.in() != 0 {
		config.SRQ = p.srqs[0].Handle
	}
	config.Cap = driver.QPCap{SendDepth: p.int(), SendSGE: p.int(), Inline: p.int(), RecvDepth: p.int(), RecvSGE: p.int()}
	create := p.CreateQP
	if config.Type == xrc.TypeSend {
		create, config.RecvCQ = p.xrc.CreateSendQP, nil
	}
	p.qps[i], p.types[i] = must(create(p.pd, config)), config.Type
	p.start(p.qps[i], config.Type, 2)
	size := p.qps[i].Cap
	p.out(size.SendDepth, size.SendSGE, size.Inline, size.RecvDepth, size.RecvSGE)
}

func (p *player) reset(i int) {
	require.NoError(p.t, p.ModifyQP(p.qps[i].Handle, driver.QPAttr{State: driver.StateReset}, driver.AttrState))
	p.start(p.qps[i], p.types[i], 2)
}

func (p *player) createAH(i int) {
	path := driver.AHAttr{
		Port: 1, LID: uint16(p.in()), ServiceLevel: p.uint8(), PathBits: p.uint8(), StaticRate: p.uint8(),
		FlowLabel: p.uint32(), HopLimit: p.uint8(), TrafficClass: p.uint8(),
	}
	binary.BigEndian.PutUint64(path.GID[:], p.in())
	binary.BigEndian.PutUint64(path.GID[8:], p.in())
	if p.ahs[i] != nil {
		require.NoError(p.t, p.DestroyAH(p.ahs[i]))
	}
	p.ahs[i] = must(p.CreateAH(p.pd, path))
}

func (p *player) readList() []driver.SGE {
	sgl := make([]driver.SGE, p.in())
	for i := range sgl {
		sgl[i] = driver.SGE{Addr: p.in(), Length: p.uint32(), LKey: p.uint32()}
	}
	return sgl
}

func (p *player) readSend(kind driver.QPType) driver.SendWR {
	wr := driver.SendWR{
		ID: p.in(), Op: driver.Opcode(p.in()), Flags: driver.SendFlags(p.in()), Imm: p.uint32(), RemoteSRQ: p.uint32(),
		RemoteAddr: p.in(), RKey: p.uint32(), Compare: p.in(), Operand: p.in(),
	}
	if kind == driver.UD {
		wr.AH, wr.RemoteQPN, wr.QKey = p.ahs[p.in()], uint32(wr.RemoteAddr&0xffffff), wr.RKey
	}
	if wr.Op == driver.OpBindMW {
		mw := p.windows[p.in()]
		wr.Bind = &driver.Bind{
			MW: mw.Handle, MR: p.mr.Handle, RKey: mw.RKey&^0xff | wr.RKey&0xff,
			Addr: oracleIOVA + p.in(), Length: p.in(), Access: driver.Access(p.in()),
		}
	}
	if wr.Flags&driver.FlagInline == 0 {
		wr.SGL = p.readList()
		return wr
	}
	for i := range p.in() {
		wr.Inline = append(wr.Inline, byte(wr.ID+i*7))
	}
	return wr
}

func (p *player) posted(n int, err error) {
	if err == nil {
		p.out(n, 0)
		return
	}
	require.ErrorIs(p.t, err, driver.ErrQueueFull)
	p.out(n, 1)
}

func (p *player) postSend(i int) {
	wrs := make([]driver.SendWR, p.in())
	for k := range wrs {
		wrs[k] = p.readSend(p.types[i])
	}
	p.posted(p.qps[i].PostSend(wrs))
}

func (p *player) postRecv(i int) {
	wrs := make([]driver.RecvWR, p.in())
	for k := range wrs {
		wrs[k] = driver.RecvWR{ID: p.in(), SGL: p.readList()}
	}
	if i < oracleQPs {
		p.posted(p.qps[i].PostRecv(wrs))
	} else {
		p.posted(p.srqs[i-oracleQPs].PostRecv(wrs))
	}
}

func (p *player) poll(i int) {
	wcs := make([]driver.WC, p.in())
	for _, wc := range wcs[:must(p.cqs[i].Poll(wcs))] {
		p.out(wc.ID, wc.Status, wc.QPN, wc.VendorErr, wc.Op, wc.Flags, wc.Len, wc.Imm,
			wc.SrcQPN, wc.SrcLID, wc.ServiceLevel, wc.PathBits, wc.PKeyIndex)
	}
}

func (p *player) arm(i int) { require.NoError(p.t, p.cqs[i].Arm(p.in() != 0)) }

func (p *player) takeEvent(i int) {
	ended, cancel := context.WithCancel(p.t.Context())
	cancel()
	if err := p.cqs[i].Wait(ended); errors.Is(err, context.Canceled) {
		p.out(0)
	} else {
		require.NoError(p.t, err)
		p.out(1)
	}
}

func (p *player) resize(i int) {
	p.out(must(p.ResizeCQ(p.cqs[i].Handle, p.int())))
	p.poll(i)
}
