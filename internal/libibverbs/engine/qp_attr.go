//go:build linux && ibverbs

package main

// #include "verbs.h"
import "C"

import (
	"errors"
	"fmt"
	"math"
	"unsafe"

	"github.com/verbena/verbena/verbs"
	"github.com/verbena/verbena/verbs/driver"
	xrc "github.com/verbena/verbena/xrc/driver"
)

func transportOf(kind C.enum_ibv_qp_type) (driver.Transport, error) {
	switch kind {
	case C.IBV_QPT_XRC_SEND:
		return xrc.SendTransport(), nil
	case C.IBV_QPT_XRC_RECV:
		return xrc.RecvTransport(), nil
	}
	return verbs.QPType(narrow(kind)).Transport()
}

// narrow keeps a value that is too large for its Go type from turning into a valid one.
func narrow(value uint32) uint8 { return uint8(min(value, math.MaxUint8)) }

//export verbena_modify_qp
func verbena_modify_qp(c *C.struct_ibv_qp, in *C.struct_ibv_qp_attr, bits C.int) C.long {
	q, err := findQP(c)
	if err != nil {
		return status(err)
	}
	transport, err := transportOf(uint32(q.Type()))
	if err != nil {
		return status(err)
	}
	// Programs give each half of XRC the attributes of the other too, and Linux takes them.
	mask := verbs.AttrMask(bits) &^ transport.Omit
	if unknown := mask &^ (verbs.AttrRemoteQPN<<1 - 1); unknown != 0 {
		return status(fmt.Errorf("the QP attributes %#x: %w", uint32(unknown), errors.ErrUnsupported))
	}
	attr := q.context.device.qpAttr(in)
	err = q.Modify(attr, mask)
	if errors.Is(err, verbs.ErrLimit) {
		err = fmt.Errorf("%w: %s", verbs.ErrInvalid, err.Error())
	}
	if err != nil {
		return status(err)
	}
	if mask&verbs.AttrPath != 0 {
		q.gidIndex.Store(uint32(in.ah_attr.grh.sgid_index))
	}
	if mask&verbs.AttrState != 0 {
		c.state = in.qp_state
	}
	if mask&verbs.AttrState != 0 && attr.State == verbs.StateReset {
		q.send.discard()
	}
	return 0
}

// qpAttr drops the bits that Linux masks or ignores: programs pass 32 random bits as a
// PSN, and a region's access rights as a QP's.
func (d *device) qpAttr(in *C.struct_ibv_qp_attr) verbs.QPAttr {
	const low24 = 1<<24 - 1
	attr := verbs.QPAttr{
		State:              verbs.QPState(narrow(in.qp_state)),
		CurrentState:       verbs.QPState(narrow(in.cur_qp_state)),
		NotifyDrain:        in.en_sqd_async_notify != 0,
		Access:             verbs.Access(in.qp_access_flags) & (verbs.RemoteAccess | verbs.LocalWrite),
		PKeyIndex:          uint16(in.pkey_index),
		Port:               uint8(in.port_num),
		QKey:               uint32(in.qkey),
		Path:               d.path(&in.ah_attr),
		MTU:                verbs.MTU(narrow(in.path_mtu)),
		Timeout:            uint8(in.timeout),
		Retries:            uint8(in.retry_cnt),
		RNRRetries:         uint8(in.rnr_retry),
		RNRTimer:           uint8(in.min_rnr_timer),
		RecvPSN:            uint32(in.rq_psn) & low24,
		SendPSN:            uint32(in.sq_psn) & low24,
		InitiatorDepth:     uint8(in.max_rd_atomic),
		ResponderResources: uint8(in.max_dest_rd_atomic),
		RemoteQPN:          uint32(in.dest_qp_num) & low24,
		AltPath:            d.path(&in.alt_ah_attr),
		AltPKeyIndex:       uint16(in.alt_pkey_index),
		AltTimeout:         uint8(in.alt_timeout),
		Migration:          verbs.MigrationState(narrow(in.path_mig_state)),
	}
	attr.AltPath.Port = uint8(in.alt_port_num)
	return attr
}

//export verbena_query_qp
func verbena_query_qp(c *C.struct_ibv_qp, out *C.struct_ibv_qp_attr, _ C.int, created *C.struct_ibv_qp_init_attr) C.long {
	q, err := findQP(c)
	if err != nil {
		return status(err)
	}
	attr, err := q.Query()
	if err != nil {
		return status(err)
	}
	shown := shownQPAttr(&attr)
	shown.cap = capacities(q.Cap())
	if q.context.device.userspace {
		shown.ah_attr.grh.sgid_index = C.uint8_t(q.gidIndex.Load())
	}
	// In the oldest programs the struct ends before rate_limit.
	copyOut(out, C.size_t(unsafe.Offsetof(shown.rate_limit)), &shown)
	c.state = shown.qp_state
	if created != nil {
		copyPointer(&created.qp_context, &c.qp_context)
		copyPointer(&created.send_cq, &c.send_cq)
		copyPointer(&created.recv_cq, &c.recv_cq)
		copyPointer(&created.srq, &c.srq)
		created.cap = shown.cap
		created.qp_type = c.qp_type
		created.sq_sig_all = flag[C.int](q.send.signalAll)
	}
	return 0
}

func shownQPAttr(attr *verbs.QPAttr) C.struct_ibv_qp_attr {
	return C.struct_ibv_qp_attr{
		qp_state:            C.enum_ibv_qp_state(attr.State),
		cur_qp_state:        C.enum_ibv_qp_state(attr.State),
		path_mtu:            C.enum_ibv_mtu(attr.MTU),
		path_mig_state:      C.enum_ibv_mig_state(attr.Migration),
		qkey:                C.uint32_t(attr.QKey),
		rq_psn:              C.uint32_t(attr.RecvPSN),
		sq_psn:              C.uint32_t(attr.SendPSN),
		dest_qp_num:         C.uint32_t(attr.RemoteQPN),
		qp_access_flags:     C.uint(attr.Access),
		ah_attr:             shownPath(&attr.Path),
		alt_ah_attr:         shownPath(&attr.AltPath),
		pkey_index:          C.uint16_t(attr.PKeyIndex),
		alt_pkey_index:      C.uint16_t(attr.AltPKeyIndex),
		en_sqd_async_notify: flag[C.uint8_t](attr.NotifyDrain),
		sq_draining:         flag[C.uint8_t](attr.Draining),
		max_rd_atomic:       C.uint8_t(attr.InitiatorDepth),
		max_dest_rd_atomic:  C.uint8_t(attr.ResponderResources),
		min_rnr_timer:       C.uint8_t(attr.RNRTimer),
		port_num:            C.uint8_t(attr.Port),
		timeout:             C.uint8_t(attr.Timeout),
		retry_cnt:           C.uint8_t(attr.Retries),
		rnr_retry:           C.uint8_t(attr.RNRRetries),
		alt_port_num:        C.uint8_t(attr.AltPath.Port),
		alt_timeout:         C.uint8_t(attr.AltTimeout),
	}
}
