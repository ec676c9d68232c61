package main

import (
	"github.com/spf13/cobra"

	"github.com/verbena/verbena/internal/tool/doctor"
)

func newDoctorCommand(a *app) *cobra.Command {
	return &cobra.Command{
		Use:   "doctor",
		Short: "Say why RDMA does not work here, and the remedy",
		Long: `Check the kernel's modules, the device nodes, the limit on locked memory, the
ports, the GIDs of this network namespace, and that a driver in this program
opens each device. For the userspace device, check UDP port 4791, the limit on
socket buffers and segmentation offload. It changes nothing. Run it as the user,
and in the container, where the trouble is. The status is 1 if a check fails;
warnings do not count.`,
		Example: "  verbena doctor\n  verbena doctor --json",
		Args:    cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			report := doctor.Examine(cmd.Context(), doctor.Local(a.registry))
			var err error
			if a.json {
				err = printJSON(cmd, report)
			} else {
				err = report.WriteText(cmd.OutOrStdout())
			}
			if err == nil && report.Count(doctor.Fail) > 0 {
				return errReported
			}
			return err
		},
	}
}
