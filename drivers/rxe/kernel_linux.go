package rxe

import (
	"context"
	"fmt"

	"github.com/verbena/verbena/registry"
)

func kernelDevices(context.Context) ([]registry.Info, error) { return nil, nil }

func openKernel(_ context.Context, name string) (*registry.Device, error) {
	return nil, fmt.Errorf("%w: the only rxe device here is %s, not %s", registry.ErrNoDevice, userName, name)
}
