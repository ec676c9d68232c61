//go:build ibverbs && linux && cgo

// Package direct is what a vendor would write: an interface of its own, for some
// of libmlx5's direct verbs, on the devices of drivers/ibverbs. It imports only
// public packages.
package direct

// #cgo LDFLAGS: -lmlx5 -libverbs
// #include <infiniband/mlx5dv.h>
//
// static int send_ring(struct ibv_qp *qp, struct mlx5dv_qp *out)
// {
// 	struct mlx5dv_obj obj = {.qp = {.in = qp, .out = out}};
// 	return mlx5dv_init_obj(&obj, MLX5DV_OBJ_QP);
// }
import "C"

import (
	"syscall"

	"github.com/google/uuid"

	"github.com/verbena/verbena/drivers/ibverbs"
	"github.com/verbena/verbena/iface"
	"github.com/verbena/verbena/registry"
	"github.com/verbena/verbena/verbs/driver"
)

// Def is the interface, major version 1.
var Def = iface.Define[Table](uuid.MustParse("0b3c7a52-6f1e-4d89-9a47-5e2d81c4f6b3"), "mlx5-direct", iface.V(1, 0))

// Table holds the calls. They take the handles that verbs.Context.Borrow gives.
type Table struct {
	_ struct{}

	// HasCQEVersion1 reports whether completions name their QP by a user index.
	HasCQEVersion1 func(hca driver.Handle) (bool, error) `since:"1.0"`
	// SendRing returns the number and size of the blocks of a QP's send queue.
	SendRing func(qp driver.Handle) (blocks, size int, err error) `since:"1.0"`
}

// Extend returns the device with the interface.
func Extend(device *registry.Device) *registry.Device {
	return device.Extend(Def.Offer(iface.V(1, 0), &Table{HasCQEVersion1: hasCQEVersion1, SendRing: sendRing}))
}

func hasCQEVersion1(hca driver.Handle) (bool, error) {
	context, err := ibverbs.Context(hca)
	if err != nil {
		return false, err
	}
	var attr C.struct_mlx5dv_context
	if errno := C.mlx5dv_query_device((*C.struct_ibv_context)(context), &attr); errno != 0 {
		return false, syscall.Errno(errno)
	}
	return attr.flags&C.MLX5DV_CONTEXT_FLAGS_CQE_V1 != 0, nil
}

func sendRing(handle driver.Handle) (blocks, size int, err error) {
	qp, err := ibverbs.QP(handle)
	if err != nil {
		return 0, 0, err
	}
	var ring C.struct_mlx5dv_qp
	if errno := C.send_ring((*C.struct_ibv_qp)(qp), &ring); errno != 0 {
		return 0, 0, syscall.Errno(errno)
	}
	return int(ring.sq.wqe_cnt), int(ring.sq.stride), nil
}
