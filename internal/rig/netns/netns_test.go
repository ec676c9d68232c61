//go:build lab && linux

package netns_test

import (
	"bufio"
	"fmt"
	"io"
	"log"
	"net"
	"os"
	"os/exec"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/verbena/verbena/internal/rig/netns"
)

const asProgram = "NETNS_TEST_AS_PROGRAM"

func TestMain(m *testing.M) {
	if os.Getenv(asProgram) == "" {
		netns.Main(m, roles)
	}
	status, err := program()
	if err != nil {
		log.Fatal(err)
	}
	os.Exit(status)
}

// program leaves a daemon behind that holds standard output open, prints its
// interfaces, and waits for a byte of input.
func program() (int, error) {
	if !netns.Inside() {
		return netns.Rerun()
	}
	if err := netns.Prepare(); err != nil {
		return 0, err
	}
	daemon := exec.Command("setsid", "sleep", "300")
	daemon.Stdout = os.Stdout
	if err := daemon.Start(); err != nil {
		return 0, err
	}
	interfaces, err := net.Interfaces()
	if err != nil {
		return 0, err
	}
	for _, i := range interfaces {
		if i.Flags&net.FlagUp != 0 {
			fmt.Print(i.Name, " ")
		}
	}
	fmt.Println()
	_, err = os.Stdin.Read(make([]byte, 1))
	return 7, err
}

func TestNothingOutlivesTheProgram(t *testing.T) {
	for _, ending := range []string{"exit", "kill"} {
		t.Run(ending, func(t *testing.T) {
			// Pipes of our own, which Wait does not close.
			stdin, input, err := os.Pipe()
			require.NoError(t, err)
			defer input.Close()
			output, stdout, err := os.Pipe()
			require.NoError(t, err)
			defer output.Close()
			require.NoError(t, output.SetDeadline(time.Now().Add(time.Minute)))

			cmd := exec.CommandContext(t.Context(), os.Args[0])
			cmd.Env = append(os.Environ(), asProgram+"=1", "VERBENA_NETNS=")
			cmd.Stdin, cmd.Stdout, cmd.Stderr = stdin, stdout, os.Stderr
			require.NoError(t, cmd.Start())
			require.NoError(t, stdin.Close())
			require.NoError(t, stdout.Close())

			line, err := bufio.NewReader(output).ReadString('\n')
			require.NoError(t, err)
			assert.Equal(t, "lo \n", line)
			if ending == "kill" {
				require.NoError(t, cmd.Process.Kill())
				require.ErrorContains(t, cmd.Wait(), "killed")
			} else {
				fmt.Fprintln(input)
				require.ErrorContains(t, cmd.Wait(), "exit status 7")
			}
			_, err = io.ReadAll(output)
			require.NoError(t, err, "a process still holds the pipe")
		})
	}
}
