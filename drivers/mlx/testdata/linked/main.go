// Command linked holds the machine code of the data path, for a test to read.
package main

import (
	"fmt"

	"github.com/verbena/verbena/drivers/mlx/internal/queue"
)

func main() {
	fmt.Println([]any{(*queue.Send).Post, (*queue.Recv).Post, (*queue.Shared).Post, (*queue.Completion).Poll, (*queue.Completion).Arm})
}
