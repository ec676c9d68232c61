//go:build guest && linux

package guest

import (
	"context"
	"fmt"
	"os/exec"
	"regexp"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/verbena/verbena/conformance"
	"github.com/verbena/verbena/conformance/conformancetest"
	"github.com/verbena/verbena/registry"
)

// The command cannot remove a device, so it skips these cases. Here each gets a
// device of its own, which the kernel really deletes.
func TestConformanceOfRemoval(t *testing.T) {
	eachDriver(t, func(t *testing.T, prefix string) {
		opened := 0
		harness := conformance.Harness{
			Open: func(ctx context.Context) (*registry.Device, error) {
				if opened++; opened == 1 {
					return registry.Open(ctx, prefix+"rxe0")
				}
				name := fmt.Sprint("doomed", opened)
				t.Cleanup(func() { sh(t, "rdma link delete "+name+" || true; ip link delete "+name) })
				script := fmt.Sprintf(`ip link add %[1]s type dummy; ip address add 198.51.100.%[2]d/32 dev %[1]s; ip link set %[1]s up
					rdma link add %[1]s type rxe netdev %[1]s`, name, opened)
				if out, err := exec.CommandContext(ctx, "sh", "-ec", script).CombinedOutput(); err != nil {
					return nil, fmt.Errorf("%w: %s", err, out)
				}
				return registry.Open(ctx, prefix+name)
			},
			Remove: func(device *registry.Device) error {
				// With libibverbs, this ends only once the case has closed the device.
				deletion := exec.CommandContext(patient(t), "rdma", "link", "delete", device.Info().Name)
				err := deletion.Start()
				if err == nil {
					t.Cleanup(func() { require.NoError(t, deletion.Wait()) })
				}
				return err
			},
		}
		report := conformancetest.Run(t, harness, conformance.Options{
			Match: regexp.MustCompile(`^removal/(control-calls|hot-path|wakes-.*|destroy|query)$`), TimeoutScale: 3,
		})
		require.Zero(t, report.Skipped)
	})
}
