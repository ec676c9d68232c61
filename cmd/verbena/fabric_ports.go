package main

import (
	"errors"
	"fmt"
	"net/netip"
	"strconv"

	"github.com/spf13/cobra"

	"github.com/verbena/verbena/internal/termtext"
	"github.com/verbena/verbena/internal/tool/fabric"
	"github.com/verbena/verbena/mad"
	"github.com/verbena/verbena/registry"
)

type localPortReport struct {
	Device    string   `json:"device"`
	Port      uint8    `json:"port"`
	GUID      mad.GUID `json:"guid"`
	State     string   `json:"state"`
	LinkLayer string   `json:"link_layer"`
	LID       uint16   `json:"lid"`
	LMC       uint8    `json:"lmc"`
	SMLID     uint16   `json:"sm_lid"`
	GID       mad.GID  `json:"gid"`
}

func newFabricPortsCommand(a *app) *cobra.Command {
	return &cobra.Command{
		Use:     "ports",
		Short:   "List the ports of the local device",
		Example: "  verbena fabric ports --device umad:mlx5_0",
		Args:    cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			dev, err := a.openFabricDevice(cmd.Context())
			if err != nil {
				return err
			}
			reports, err := localPorts(dev)
			if err = errors.Join(err, dev.Close()); err != nil {
				return err
			}
			if a.json {
				return printJSON(cmd, reports)
			}
			table := newTable(cmd.OutOrStdout())
			fmt.Fprintln(table, "DEVICE\tPORT\tGUID\tSTATE\tLINK\tLID\tSM LID\tGID")
			for _, p := range reports {
				fmt.Fprintf(table, "%s\t%d\t%v\t%s\t%s\t%d\t%d\t%v\n", termtext.Line(p.Device), p.Port, p.GUID, p.State, p.LinkLayer, p.LID, p.SMLID, p.GID)
			}
			return table.Flush()
		},
	}
}

func localPorts(dev *registry.Device) ([]localPortReport, error) {
	ports, err := mad.QueryPorts(dev)
	reports := make([]localPortReport, len(ports))
	for i, p := range ports {
		reports[i] = localPortReport{dev.String(), p.Number, p.GUID, p.State.String(), p.LinkLayer.String(), p.LID, p.LMC, p.SMLID, p.GID}
	}
	return reports, err
}

func newFabricPortInfoCommand(a *app) *cobra.Command {
	cmd := &cobra.Command{
		Use:   "portinfo",
		Short: "Print the PortInfo of a port",
		Long:  "Prints the PortInfo of a port, by default the local one. The M_Key is never shown.",
		Example: `  verbena fabric portinfo --lid 7 --port 12
  verbena fabric portinfo --guid 0x0002c90300001235
  verbena fabric portinfo --route 0,1,17 --json`,
		Args: noFabricArgs,
	}
	flags, sel := addFabricFlags(cmd), addSelectorFlags(cmd)
	cmd.MarkFlagsMutuallyExclusive("lid", "guid", "route")
	cmd.RunE = func(cmd *cobra.Command, _ []string) error {
		var report *fabric.PortReport
		if err := flags.with(a, cmd, func(c *fabric.Client, names fabric.NameMap) (err error) {
			report, err = c.PortInfo(cmd.Context(), *sel, names)
			return err
		}); err != nil {
			return err
		}
		if a.json {
			return printJSON(cmd, report)
		}
		return fabric.WritePortInfo(cmd.OutOrStdout(), report)
	}
	return cmd
}

// noFabricArgs helps those who type an address as smpquery takes it.
func noFabricArgs(_ *cobra.Command, args []string) error {
	if len(args) > 0 {
		return fmt.Errorf("unexpected argument %q: name the port with --lid, --guid or --route, and --port", args[0])
	}
	return nil
}

// addSelectorFlags adds the flags that name a port of the subnet.
func addSelectorFlags(cmd *cobra.Command) *fabric.Selector {
	sel, flags := new(fabric.Selector), cmd.Flags()
	flags.Func("lid", "the node with this `LID`", func(text string) error {
		lid, err := fabric.ParseLID(text)
		sel.LID = lid
		return err
	})
	flags.Func("guid", "the node or the port with this `GUID`", func(text string) (err error) {
		sel.GUID, err = fabric.ParseGUID(text)
		return err
	})
	flags.Func("route", "the node at the end of a directed `ROUTE`, such as 0,1,17", func(text string) error {
		return sel.Route.UnmarshalText([]byte(text))
	})
	flags.Func("port", "that node's port with this `NUMBER`", func(text string) error {
		number, err := strconv.ParseUint(text, 10, 8)
		if err != nil || number == mad.AllPorts {
			return errors.New("a port's number is from 0 to 254")
		}
		sel.Port = new(uint8(number))
		return nil
	})
	return sel
}

func addGIDSelectorFlag(cmd *cobra.Command, sel *fabric.Selector) {
	cmd.Flags().Func("gid", "on Ethernet, the port with this `GID` or IP address, and optionally :UDPPORT", func(text string) error {
		if both, err := netip.ParseAddrPort(text); err == nil {
			sel.Address.UDPPort, text = both.Port(), both.Addr().String()
		}
		return sel.Address.GID.UnmarshalText([]byte(text))
	})
}
