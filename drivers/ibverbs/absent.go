//go:build !(ibverbs && linux && cgo)

package ibverbs

import (
	"context"
	"fmt"

	"github.com/verbena/verbena/registry"
)

func init() {
	registry.Register(registry.Driver{
		Name:    name,
		Devices: func(context.Context) ([]registry.Info, error) { return nil, nil },
		Open: func(context.Context, string) (*registry.Device, error) {
			return nil, fmt.Errorf("%w: this program was built without libibverbs; build it on Linux with CGO_ENABLED=1 and -tags ibverbs", registry.ErrNoDevice)
		},
	})
}
