package rxe

import (
	"context"

	"github.com/verbena/verbena/drivers/rxe/internal/kernel"
	"github.com/verbena/verbena/registry"
)

func kernelDevices(ctx context.Context) ([]registry.Info, error) { return kernel.Driver.Devices(ctx) }

func openKernel(ctx context.Context, name string) (*registry.Device, error) {
	return kernel.Driver.Open(ctx, name)
}
