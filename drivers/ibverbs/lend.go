package ibverbs

import (
	"errors"
	"fmt"
	"unsafe"

	"github.com/verbena/verbena/verbs/driver"
)

// lender is a handle of this driver.
type lender interface {
	// lend returns the C object, and the name of its struct.
	lend() (object unsafe.Pointer, kind string)
}

func lend(handle driver.Handle, want string) (unsafe.Pointer, error) {
	ours, ok := handle.(lender)
	if !ok {
		return nil, fmt.Errorf("ibverbs: a %T has no %s; open the device as \"ibverbs:NAME\", and not through a plugin: %w",
			handle, want, errors.ErrUnsupported)
	}
	object, kind := ours.lend()
	if kind != want {
		return nil, fmt.Errorf("ibverbs: %w: the handle is an %s, not an %s", driver.ErrInvalid, kind, want)
	}
	return object, nil
}

// Context returns the struct ibv_context of a handle that verbs.Context.Borrow
// or Adopt gave. The pointer is good while that object is open. The handle of
// another driver is an error that wraps errors.ErrUnsupported.
func Context(handle driver.Handle) (unsafe.Pointer, error) { return lend(handle, "ibv_context") }

// PD is [Context] for a struct ibv_pd.
func PD(handle driver.Handle) (unsafe.Pointer, error) { return lend(handle, "ibv_pd") }

// MR is [Context] for a struct ibv_mr.
func MR(handle driver.Handle) (unsafe.Pointer, error) { return lend(handle, "ibv_mr") }

// CQ is [Context] for a struct ibv_cq.
func CQ(handle driver.Handle) (unsafe.Pointer, error) { return lend(handle, "ibv_cq") }

// QP is [Context] for a struct ibv_qp.
func QP(handle driver.Handle) (unsafe.Pointer, error) { return lend(handle, "ibv_qp") }

// SRQ is [Context] for a struct ibv_srq.
func SRQ(handle driver.Handle) (unsafe.Pointer, error) { return lend(handle, "ibv_srq") }

// AH is [Context] for a struct ibv_ah. That pointer is good only until Borrow
// returns, since an AH gets a new one when its address moves.
func AH(handle driver.Handle) (unsafe.Pointer, error) { return lend(handle, "ibv_ah") }
