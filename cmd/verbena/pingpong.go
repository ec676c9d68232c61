package main

import (
	"cmp"
	"fmt"
	"net"
	"strings"
	"time"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/verbena/verbena/internal/tool/pingpong"
	"github.com/verbena/verbena/verbs"
)

type pingpongReport struct {
	Type        pingpong.Type `json:"type"`
	Size        int           `json:"size"`
	Iterations  int           `json:"iterations"`
	Verified    bool          `json:"verified"`
	Bytes       int64         `json:"bytes"`
	Seconds     float64       `json:"seconds"`
	MbitPerS    float64       `json:"mbit_per_s"`
	UsecPerIter float64       `json:"usec_per_iter"`
}

// cToolFlags are the C tools' names for flags that the other commands have too.
var cToolFlags = map[string]string{"gid-idx": "gid-index", "num-qp": "qps", "chk": "verify"}

func newPingpongCommand(a *app) *cobra.Command {
	var (
		m    meeting
		c    pingpong.Config
		kind string
	)
	cmd := &cobra.Command{
		Use:   "pingpong [HOST]",
		Short: "Be either end of ibv_rc_pingpong or its uc, ud and srq siblings",
		Long: `Pingpong bounces messages between a server and a client, which names the
server's HOST. Either end can be rdma-core's ibv_rc_pingpong, ibv_uc_pingpong,
ibv_ud_pingpong or ibv_srq_pingpong. As with those, give both ends the same
type, size, MTU, iterations and number of queue pairs.`,
		Example: `  verbena pingpong -c                   # a server
  verbena pingpong -c localhost         # its client

  # Against "ibv_ud_pingpong -g 1 -s 512" on 192.0.2.2:
  verbena pingpong -d rxe:addr=192.0.2.1 --type ud -s 512 192.0.2.2`,
		Args: cobra.MaximumNArgs(1),
		RunE: func(cmd *cobra.Command, args []string) error {
			c.Type, c.Server, c.Source = pingpong.Type(strings.ToLower(kind)), len(args) == 0, m.source()
			// The defaults of the C tools.
			if c.Type == pingpong.UD && !cmd.Flags().Changed("size") {
				c.Size = 1024
			}
			if c.Type != pingpong.SRQ && !cmd.Flags().Changed("qps") {
				c.QPs = 1
			}
			if err := c.Validate(); err != nil {
				return usageError{err}
			}
			return a.pingpong(cmd, &m, c, args)
		},
	}
	m.addFlags(cmd)
	c.Size = 4096
	f := cmd.Flags()
	f.SetNormalizeFunc(func(_ *pflag.FlagSet, name string) pflag.NormalizedName {
		return pflag.NormalizedName(cmp.Or(cToolFlags[name], name))
	})
	f.StringVarP(&kind, "type", "t", "rc", "the `TYPE`: rc, uc, ud, or srq for many RC queue pairs on a shared receive queue")
	f.VarP((*sizeFlag)(&c.Size), "size", "s", "the size of a message; for ud the default is 1024")
	f.IntVarP(&c.MTU, "mtu", "m", 1024, "the path MTU in `BYTES`")
	f.IntVarP(&c.Iterations, "iters", "n", 1000, "the `NUMBER` of round trips")
	f.IntVarP(&c.QPs, "qps", "q", 16, "the `NUMBER` of queue pairs, for srq")
	f.BoolVarP(&c.Check, "verify", "c", false, "check the data that arrives")
	f.Uint8VarP(&c.ServiceLevel, "sl", "l", 0, "the service `LEVEL`")
	f.DurationVar(&c.Timeout, "timeout", 30*time.Second, "give up when a connected peer is silent for this long")
	return cmd
}

func (a *app) pingpong(cmd *cobra.Command, m *meeting, c pingpong.Config, args []string) error {
	hca, err := a.openHCA(cmd.Context())
	if err != nil {
		return err
	}
	defer hca.Close()
	var conn net.Conn
	if c.Server {
		conn, err = m.accept(cmd)
	} else {
		conn, err = m.dial(cmd, args[0])
	}
	if err != nil {
		return err
	}
	defer conn.Close()

	out := cmd.OutOrStdout()
	if !a.json {
		c.Connected = func(local, remote verbs.Endpoint) {
			const form = "  %-15s LID 0x%04x, QPN 0x%06x, PSN 0x%06x, GID %v\n"
			fmt.Fprintf(out, form, "local address:", local.LID, local.QPN, local.PSN, local.GID)
			fmt.Fprintf(out, form, "remote address:", remote.LID, remote.QPN, remote.PSN, remote.GID)
		}
	}
	took, err := pingpong.Run(cmd.Context(), hca, conn, c)
	if err != nil {
		return err
	}
	r := pingpongReport{
		Type: c.Type, Size: c.Size, Iterations: c.Iterations, Verified: c.Check,
		Bytes: 2 * int64(c.Size) * int64(c.Iterations), Seconds: max(took, 1).Seconds(),
	}
	r.MbitPerS, r.UsecPerIter = float64(r.Bytes)*8/r.Seconds/1e6, r.Seconds*1e6/float64(r.Iterations)
	if a.json {
		return printJSON(cmd, r)
	}
	fmt.Fprintf(out, "%d bytes in %.2f seconds = %.2f Mbit/sec\n", r.Bytes, r.Seconds, r.MbitPerS)
	fmt.Fprintf(out, "%d iters in %.2f seconds = %.2f usec/iter\n", r.Iterations, r.Seconds, r.UsecPerIter)
	return nil
}
