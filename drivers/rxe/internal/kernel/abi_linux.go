package kernel

import (
	"encoding/binary"
	"structs"

	"github.com/verbena/verbena/drivers/uverbs"
)

// The structs of rdma/rdma_user_rxe.h, in ABI version 2.

// mapInfo says where to map a queue. It is all of the answer to creating or resizing a CQ.
type mapInfo struct {
	_      structs.HostLayout `c:"mminfo"`
	offset uint64
	size   uint32
	_      uint32
}

type createQPResp struct {
	_    structs.HostLayout `c:"rxe_create_qp_resp"`
	recv mapInfo            `c:"rq_mi"`
	send mapInfo            `c:"sq_mi"`
}

type createSRQResp struct {
	_     structs.HostLayout `c:"rxe_create_srq_resp"`
	queue mapInfo            `c:"mi"`
	_     [2]uint32
}

type modifySRQCmd struct {
	_            structs.HostLayout `c:"rxe_modify_srq_cmd"`
	mmapInfoAddr uint64
}

type createAHResp struct {
	_     structs.HostLayout `c:"rxe_create_ah_resp"`
	ahNum uint32
	_     uint32
}

// queueHeader starts a queue. The slots follow it.
type queueHeader struct {
	_             structs.HostLayout `c:"rxe_queue_buf"`
	log2ElemSize  uint32
	indexMask     uint32
	_             [30]uint32
	producerIndex uint32
	_             [31]uint32
	consumerIndex uint32
	_             [31]uint32
}

// completion is an entry of a CQ. ex is big-endian immediate data, or the invalidated key.
type completion struct {
	_            structs.HostLayout `c:"ib_uverbs_wc"`
	wrID         uint64
	status       uint32
	opcode       uint32
	vendorErr    uint32
	byteLen      uint32
	ex           uint32
	qpNum        uint32
	srcQP        uint32
	wcFlags      uint32
	pkeyIndex    uint16
	slid         uint16
	sl           uint8
	dlidPathBits uint8
	_            [2]uint8
}

// bigEndian converts between a number and the word that holds it big-endian.
func bigEndian(v uint32) uint32 { return binary.BigEndian.Uint32(uverbs.Bytes(&v)) }

type sge struct {
	_      structs.HostLayout `c:"rxe_sge"`
	addr   uint64
	length uint32
	lkey   uint32
}

// dmaInfo ends a request. The SGEs or the inline data follow it.
type dmaInfo struct {
	_      structs.HostLayout `c:"rxe_dma_info"`
	length uint32
	resid  uint32
	_      uint32
	numSGE uint32
	_      [2]uint32
}

type recvWQE struct {
	_    structs.HostLayout `c:"rxe_recv_wqe"`
	wrID uint64
	_    [2]uint32
	dma  dmaInfo
}

// sendWQE is a request for a send queue. What is blank is the kernel's, and starts as zero.
type sendWQE struct {
	_      structs.HostLayout `c:"rxe_send_wqe"`
	id     uint64             `c:"wr.wr_id"`
	_      uint32
	opcode uint32 `c:"wr.opcode"`
	flags  uint32 `c:"wr.send_flags"`
	ex     uint32 `c:"wr.ex"`
	_      [15]uint64
	_      [2]uint32
	iova   uint64
	_      [6]uint32
	dma    dmaInfo
}

// Three forms of the start of a sendWQE, which are members of C's union.
type (
	rdmaWR struct {
		_          structs.HostLayout `c:"rxe_send_wr"`
		_          [3]uint64
		remoteAddr uint64 `c:"wr.rdma.remote_addr"`
		rkey       uint32 `c:"wr.rdma.rkey"`
		_          [27]uint32
	}
	atomicWR struct {
		_          structs.HostLayout `c:"rxe_send_wr"`
		_          [3]uint64
		remoteAddr uint64 `c:"wr.atomic.remote_addr"`
		compareAdd uint64 `c:"wr.atomic.compare_add"`
		swap       uint64 `c:"wr.atomic.swap"`
		rkey       uint32 `c:"wr.atomic.rkey"`
		_          [23]uint32
	}
	udWR struct {
		_         structs.HostLayout `c:"rxe_send_wr"`
		_         [3]uint64
		remoteQPN uint32 `c:"wr.ud.remote_qpn"`
		qkey      uint32 `c:"wr.ud.remote_qkey"`
		_         uint32
		ahNum     uint32 `c:"wr.ud.ah_num"`
		_         [26]uint32
	}
)
