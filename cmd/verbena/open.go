package main

import (
	"context"

	"github.com/spf13/cobra"

	"github.com/verbena/verbena/registry"
	"github.com/verbena/verbena/verbs"
)

func addDeviceFlag(a *app, root *cobra.Command) {
	root.PersistentFlags().StringVarP(&a.device, "device", "d", "",
		"the device's `NAME`: mlx5_0, ibverbs:mlx5_0, rxe:addr=192.0.2.1 (default $VERBENA_DEVICE, else the best one)")
}

// openDevice opens the device that --device names.
func (a *app) openDevice(ctx context.Context) (*registry.Device, error) {
	return a.registry.Open(ctx, a.device)
}

// openHCA opens the verbs interface of the device that --device names.
func (a *app) openHCA(ctx context.Context) (*verbs.Context, error) {
	device, err := a.openDevice(ctx)
	if err != nil {
		return nil, err
	}
	defer device.Close()
	return verbs.Open(device)
}
