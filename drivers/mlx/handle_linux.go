//go:build amd64 || arm64

package mlx

import (
	"fmt"

	"github.com/verbena/verbena/drivers/mlx/internal/command"
	"github.com/verbena/verbena/drivers/mlx/internal/queue"
	"github.com/verbena/verbena/drivers/uverbs"
	"github.com/verbena/verbena/verbs/driver"
)

// createAH builds the address that each send will carry. Only Ethernet needs
// the kernel, to find the next hop.
func createAH(ah *uverbs.AH) error {
	path := &ah.Attr
	if ah.LinkLayer != driver.LinkEthernet {
		ah.Private = queue.InfiniBandAddress(path)
		return nil
	}
	var resp command.AHResp
	if err := ah.Create(uverbs.UData{Out: uverbs.Bytes(&resp)}); err != nil {
		return err
	}
	// The kernel's handle holds the GID, so its type cannot change any more.
	kind := driver.GIDRoCEv1
	if ah.Context.Device.Attr(fmt.Sprintf("ports/%d/gid_attrs/types/%d", path.Port, path.GIDIndex)) == "RoCE v2" {
		kind = driver.GIDRoCEv2
	}
	ah.Private = queue.RoCEAddress(path, resp.DMAC, kind)
	return nil
}

func addressOf(ah driver.Handle) *queue.Address { return ah.(*uverbs.AH).Private.(*queue.Address) }

func windowOf(bind *driver.Bind) (queue.Window, error) {
	b, err := uverbs.ResolveBind(bind)
	return queue.Window{Type: b.Type, LKey: b.LKey, RKey: b.OldRKey}, err
}
