//go:build ctools && linux

package device_test

import (
	"testing"
	"unsafe"

	"github.com/verbena/verbena/drivers/pvrdma/internal/device"
	"github.com/verbena/verbena/internal/kernel/uverbs/layout"
	"github.com/verbena/verbena/verbs/driver"
)

func TestLayoutsMatchTheKernelHeader(t *testing.T) {
	constants := map[string]uint64{
		"PVRDMA_UVERBS_ABI_VERSION": device.ABIVersion, "PVRDMA_UAR_HANDLE_MASK": device.HandleMask,
		"PVRDMA_UAR_QP_OFFSET": device.QPDoorbell, "PVRDMA_UAR_CQ_OFFSET": device.CQDoorbell, "PVRDMA_UAR_SRQ_OFFSET": device.SRQDoorbell,
		"PVRDMA_UAR_QP_SEND": device.QPSend, "(__u32)PVRDMA_UAR_QP_RECV": device.QPRecv, "PVRDMA_UAR_SRQ_RECV": device.SRQRecv,
		"PVRDMA_UAR_CQ_ARM": device.CQArm, "PVRDMA_UAR_CQ_ARM_SOL": device.CQArmSolicited, "(__u32)PVRDMA_UAR_CQ_POLL": device.CQPoll,
		"PVRDMA_WR_ERROR": device.WRError,
		"PVRDMA_WC_GRH":   uint64(driver.WCWithGRH), "PVRDMA_WC_WITH_IMM": uint64(driver.WCWithImm),
		"PVRDMA_WC_WITH_INVALIDATE": uint64(driver.WCWithInv), "PVRDMA_WC_IP_CSUM_OK": uint64(driver.WCChecksumOK),
		"PVRDMA_WC_GENERAL_ERR": uint64(driver.StatusGeneral),
	}
	for _, name := range []string{"alloc_pd_resp", "create_srq_resp"} {
		constants["sizeof(struct pvrdma_"+name+")"] = uint64(unsafe.Sizeof(device.HandleResp{}))
	}
	constants["sizeof(struct pvrdma_create_srq)"] = uint64(unsafe.Sizeof(device.CreateRing{}))

	var wqe device.SendWQE
	for member, field := range map[string]unsafe.Pointer{
		"rdma.remote_addr": unsafe.Pointer(&wqe.RDMA().RemoteAddr), "rdma.rkey": unsafe.Pointer(&wqe.RDMA().RKey),
		"atomic.remote_addr": unsafe.Pointer(&wqe.Atomic().RemoteAddr), "atomic.rkey": unsafe.Pointer(&wqe.Atomic().RKey),
		"atomic.compare_add": unsafe.Pointer(&wqe.Atomic().CompareAdd), "atomic.swap": unsafe.Pointer(&wqe.Atomic().Swap),
		"ud.remote_qpn": unsafe.Pointer(&wqe.UD().RemoteQPN), "ud.remote_qkey": unsafe.Pointer(&wqe.UD().RemoteQKey),
		"ud.av": unsafe.Pointer(&wqe.UD().AV),
	} {
		constants["offsetof(struct pvrdma_sq_wqe_hdr, wr."+member+")"] = uint64(uintptr(field) - uintptr(unsafe.Pointer(&wqe)))
	}
	for name, op := range map[string]driver.Opcode{
		"RDMA_WRITE": driver.OpWrite, "RDMA_WRITE_WITH_IMM": driver.OpWriteImm, "SEND": driver.OpSend, "SEND_WITH_IMM": driver.OpSendImm,
		"RDMA_READ": driver.OpRead, "ATOMIC_CMP_AND_SWP": driver.OpCompareSwap, "ATOMIC_FETCH_AND_ADD": driver.OpFetchAdd,
		"LSO": device.OpLSO, "SEND_WITH_INV": driver.OpSendInv, "RDMA_READ_WITH_INV": device.OpReadInv, "LOCAL_INV": driver.OpLocalInv,
		"FAST_REG_MR": device.OpRegMR, "MASKED_ATOMIC_CMP_AND_SWP": device.OpMaskedCompareSwap,
		"MASKED_ATOMIC_FETCH_AND_ADD": device.OpMaskedFetchAdd, "REG_SIG_MR": device.OpRegIntegrityMR,
	} {
		constants["PVRDMA_WR_"+name] = uint64(first(device.WROpcode.ToDevice(op)))
	}
	for name, op := range map[string]driver.WCOpcode{
		"SEND": driver.WCSend, "RDMA_WRITE": driver.WCWrite, "RDMA_READ": driver.WCRead, "COMP_SWAP": driver.WCCompareSwap,
		"FETCH_ADD": driver.WCFetchAdd, "BIND_MW": driver.WCBindMW, "LOCAL_INV": driver.WCLocalInv, "FAST_REG_MR": device.WCRegMR,
		"MASKED_COMP_SWAP": device.WCMaskedCompareSwap, "MASKED_FETCH_ADD": device.WCMaskedFetchAdd,
		"RECV": driver.WCRecv, "RECV_RDMA_WITH_IMM": driver.WCRecvWriteImm,
	} {
		constants["PVRDMA_WC_"+name] = uint64(first(device.WCOpcode.ToDevice(op)))
	}
	layout.Check(t, layout.Spec{
		Headers: []string{"rdma/vmw_pvrdma-abi.h"},
		Structs: []any{
			device.ContextResp{}, device.HandleResp{}, device.CreateRing{}, device.CreateQP{}, device.CreateQPResp{},
			device.SGE{}, device.RecvWQE{}, device.SendWQE{}, device.AV{}, device.CQE{},
		},
		Constants: constants,
	})
}
