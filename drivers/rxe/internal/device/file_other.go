//go:build !linux

package device

import (
	"os"

	"github.com/verbena/verbena/drivers/rxe/internal/queue"
)

// holdFile returns nil, since only Linux has the same-host path.
func (*Device) holdFile(int) *queue.File { return nil }

func lockedByAnother(*os.File) bool { return false }
