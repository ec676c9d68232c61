package main

import (
	"context"
	"errors"
	"fmt"

	"github.com/spf13/cobra"

	"github.com/verbena/verbena/iface"
	"github.com/verbena/verbena/internal/termtext"
	"github.com/verbena/verbena/registry"
	"github.com/verbena/verbena/verbs"
)

type deviceReport struct {
	registry.Info
	Interfaces []iface.Header `json:"interfaces"`
	Attributes properties     `json:"attributes,omitempty"`
	Ports      []portReport   `json:"ports,omitempty"`
	Error      string         `json:"error,omitempty"`
}

type portReport struct {
	Number     uint8          `json:"number"`
	State      string         `json:"state"`
	LinkLayer  string         `json:"link_layer"`
	MTU        int            `json:"active_mtu"`
	GIDs       []gidReport    `json:"gids"`
	Attributes properties     `json:"attributes,omitempty"`
	Counters   verbs.Counters `json:"counters,omitempty"`
}

type gidReport struct {
	Index  int       `json:"index"`
	GID    verbs.GID `json:"gid"`
	Type   string    `json:"type"`
	Netdev string    `json:"netdev,omitempty"`
}

func newDevicesCommand(a *app) *cobra.Command {
	var verbose bool
	cmd := &cobra.Command{
		Use:   "devices [NAME]",
		Short: "List devices, with their ports, GIDs and interfaces",
		Long: `Devices lists every device of every driver, best first, or just the one that
NAME or --device names. A device that cannot be opened is listed with the reason.`,
		Example: `  verbena devices
  verbena devices -v mlx5_0
  verbena devices --json`,
		Args: cobra.MaximumNArgs(1),
		RunE: func(cmd *cobra.Command, args []string) error {
			if len(args) > 0 && a.device != "" {
				return usagef("give NAME or --device, not both")
			} else if len(args) > 0 {
				a.device = args[0]
			}
			reports, err := a.surveyDevices(cmd, verbose)
			if err != nil {
				return err
			}
			if a.json {
				return printJSON(cmd, reports)
			}
			return printDevices(cmd.OutOrStdout(), reports)
		},
	}
	cmd.Flags().BoolVarP(&verbose, "verbose", "v", false, "add all attributes, limits and counters")
	return cmd
}

func (a *app) surveyDevices(cmd *cobra.Command, verbose bool) ([]deviceReport, error) {
	ctx := cmd.Context()
	if a.device != "" {
		r, err := a.surveyDevice(ctx, a.device, verbose)
		return []deviceReport{r}, err
	}
	infos, err := a.registry.Devices(ctx)
	if err != nil { // the other drivers' devices are still listed
		fmt.Fprintln(cmd.ErrOrStderr(), "verbena:", termtext.Lines(err.Error()))
	}
	reports := make([]deviceReport, len(infos))
	for i, info := range infos {
		if reports[i], err = a.surveyDevice(ctx, info.FullName(), verbose); err != nil {
			reports[i].Error = err.Error()
		}
		reports[i].Info = info
	}
	return reports, ctx.Err()
}

func (a *app) surveyDevice(ctx context.Context, name string, verbose bool) (deviceReport, error) {
	r := deviceReport{Interfaces: []iface.Header{}}
	device, err := a.registry.Open(ctx, name)
	if err != nil {
		return r, err
	}
	defer device.Close()
	r.Info, r.Interfaces = device.Info(), append(r.Interfaces, device.Interfaces()...)
	hca, err := verbs.Open(device)
	if errors.Is(err, iface.ErrNoInterface) {
		return r, nil
	} else if err != nil {
		return r, err
	}
	defer hca.Close()
	attr, err := hca.QueryDevice()
	if err != nil {
		return r, err
	}
	if verbose {
		r.Attributes = deviceProperties(attr)
	}
	for i := range attr.Ports {
		port, err := surveyPort(hca, i+1, verbose)
		if err != nil {
			return r, err
		}
		r.Ports = append(r.Ports, port)
	}
	return r, nil
}

func surveyPort(hca *verbs.Context, number uint8, verbose bool) (portReport, error) {
	attr, err := hca.QueryPort(number)
	if err != nil {
		return portReport{}, err
	}
	gids, err := hca.QueryGIDs(number)
	if err != nil {
		return portReport{}, err
	}
	r := portReport{
		Number: number, State: attr.State.String(), LinkLayer: attr.LinkLayer.String(), MTU: attr.ActiveMTU.Bytes(),
		GIDs: []gidReport{},
	}
	for _, e := range gids {
		r.GIDs = append(r.GIDs, gidReport{e.Index, e.GID, e.Type.String(), e.Netdev})
	}
	if !verbose {
		return r, nil
	}
	r.Attributes = portProperties(attr)
	if r.Counters, err = hca.QueryCounters(number); errors.Is(err, errors.ErrUnsupported) {
		return r, nil
	}
	return r, err
}
